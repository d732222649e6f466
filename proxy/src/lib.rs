//! DNS, TLS, the request pipeline, the upstream pool and the gateway.
pub mod approval;
pub mod shadow;
pub mod token;
