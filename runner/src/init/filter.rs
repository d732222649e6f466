//! The seccomp filter: closes the parts of the kernel that no namespace divides.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::os::fd::OwnedFd;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::error::{Error, Result};
use crate::removals::CALLS;
use crate::sys;

/// Applies the filter to this process and all that it starts.
pub fn apply() -> Result<()> {
    let step = "apply the seccomp filter";
    let program = [absent_calls(), refused_calls().map_err(|cause| Error::new(step, cause))?].concat();
    seccompiler::apply_filter(&program)
        .map_err(|cause| Error::new(step, cause).with_fix("use a kernel built with CONFIG_SECCOMP_FILTER"))
}

/// Makes removals and renames wait for [`crate::Removals`]. `None` where a container already listens to calls,
/// since the kernel allows one listener: a covered file can then be written, but not replaced.
pub fn report_removals() -> Option<OwnedFd> {
    let mut program =
        answering(libc::SECCOMP_RET_USER_NOTIF, CALLS.iter().map(|(call, _)| (libc::BPF_JEQ, *call as u32)));
    program.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    sys::listen_to_calls(&program).ok()
}

fn refused_calls() -> std::result::Result<BpfProgram, BackendError> {
    let argument = |index, test, value| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value);
    let new_user = libc::CLONE_NEWUSER as u64;
    let nests = SeccompRule::new(vec![argument(0, SeccompCmpOp::MaskedEq(new_user), new_user)?])?;
    let other_family = FAMILIES.iter().map(|&family| argument(0, SeccompCmpOp::Ne, family as u64));
    let other_family = SeccompRule::new(other_family.collect::<std::result::Result<_, _>>()?)?;
    let request = |request| SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, request)?]);

    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();
    rules.extend([
        (libc::SYS_clone, vec![nests.clone()]),
        (libc::SYS_unshare, vec![nests]),
        (libc::SYS_socket, vec![other_family.clone()]),
        (libc::SYS_socketpair, vec![other_family]),
        // These two type into a terminal.
        (libc::SYS_ioctl, vec![request(libc::TIOCSTI as _)?, request(libc::TIOCLINUX as _)?]),
    ]);
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        ARCH.try_into()?,
    )?
    .try_into()
}

/// Answers "no such call", on which libraries fall back to an older one. seccompiler has a single action for
/// each filter, and no test for a range.
fn absent_calls() -> BpfProgram {
    let tests = ABSENT.iter().map(|&call| (libc::BPF_JEQ, call as u32)).chain([(libc::BPF_JGE, X32_CALLS)]);
    answering(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, tests)
}

/// Gives `answer` to a call whose number passes one of `tests`, and otherwise goes on.
fn answering(answer: u32, tests: impl Iterator<Item = (u32, u32)>) -> BpfProgram {
    let load_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    let answers = tests.flat_map(|(test, call)| {
        [instruction(libc::BPF_JMP | test, call, 1), instruction(libc::BPF_RET, answer, 0)]
    });
    std::iter::once(load_number).chain(answers).collect()
}

fn instruction(code: u32, k: u32, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf, k }
}

/// Of the others, vsock reaches the hypervisor from any network namespace.
const FAMILIES: [libc::c_int; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

const REFUSED: &[libc::c_long] = &[
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
    libc::SYS_syslog,
];

/// A filter can see neither the flags of `clone3` nor what a ring is asked to do.
const ABSENT: &[libc::c_long] =
    &[libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

/// From here on, x86-64 numbers every call a second time.
const X32_CALLS: u32 = 0x4000_0000;
