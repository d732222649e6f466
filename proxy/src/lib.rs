//! DNS, TLS, the request pipeline, the upstream pool and the gateway.
