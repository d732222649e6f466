//! Project tasks: demo, test, bench, ebpf, catalogue and dist.

fn main() {}
