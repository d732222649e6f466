// A real OpenID provider. Whoever signs in as NAME is NAME@example.com, verified unless NAME is "unverified".
import Provider from "oidc-provider";

const provider = new Provider("http://localhost:9400", {
  clients: [
    { client_id: "sandbox", client_secret: "the client's secret", redirect_uris: [`${process.argv[2]}/callback`] },
  ],
  claims: { email: ["email", "email_verified"] },
  pkce: { required: () => true },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, email: `${name}@example.com`, email_verified: name !== "unverified" }),
  }),
});
provider.listen(9400, "127.0.0.1", () => console.log("ready"));
