// Runs every tool of one preset of github-tools, and prints for each how it ended.
import { createGithubTools } from "@github-tools/sdk";

const [preset, given] = process.argv.slice(2);
const usual = {
  owner: "acme", repo: "app", path: "README.md", pullNumber: 76, issueNumber: 1, query: "crash", ref: "main",
  base: "main", head: "agent/feature", branch: "agent/new", name: "new", message: "Change", title: "Title",
  body: "Text", event: "COMMENT", labels: ["bug"], label: "bug", color: "ffffff", assignees: ["operator"],
  content: "+1", discussionNumber: 900, runId: 1, jobId: 1, workflowId: 1, releaseId: 1, tagName: "v2",
  files: { "a.txt": { content: "a" } },
};
const { all, ...special } = JSON.parse(given);
const rank = (name) => (name.startsWith("delete") ? 2 : Number(name.startsWith("merge")));
const tools = Object.entries(createGithubTools({ token: process.env.GITHUB_TOKEN, preset, requireApproval: false }));

for (const [name, tool] of tools.sort(([one], [other]) => rank(one) - rank(other))) {
  const offered = { ...usual, ...all };
  const needed = Object.entries(tool.inputSchema.shape).filter(([, field]) => !field.safeParse(undefined).success);
  const input = { ...Object.fromEntries(needed.map(([key]) => [key, offered[key]])), ...special[name] };
  const ending = await tool.execute(tool.inputSchema.parse(input), {}).then(() => "ok", (error) => error.message);
  console.log(JSON.stringify({ name, ending }));
}
