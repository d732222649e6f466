//! The system calls that have no safe wrapper. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use nix::errno::Errno;
use nix::sched::{CloneFlags, clone};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::unistd::{ForkResult, Pid};
use rustix::mount::MountAttrFlags;
use rustix::thread::{CapabilitySet, capabilities, configure_capability_in_ambient_set, set_capabilities};
use seccompiler::sock_filter;

/// Starts this binary again, named `name`, as process 1 of new user and PID namespaces. It gets no variable,
/// and no descriptor but the standard streams and `channel`.
pub fn spawn_init(name: &CStr, channel: BorrowedFd) -> nix::Result<Pid> {
    let mut failure = None;
    let child = Box::new(|| {
        failure = Some(exec_init(name, channel.as_raw_fd()));
        1
    });
    let flags =
        CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    // SAFETY: this thread is suspended until the child has called `execve` or ended. Until then the child makes
    // only system calls, in a few small frames, and writes only to `failure`.
    let pid = unsafe { clone(child, &mut vec![0; 64 << 10], flags, Some(libc::SIGCHLD)) }?;
    failure.map_or(Ok(pid), Err)
}

fn exec_init(name: &CStr, channel: RawFd) -> Errno {
    if let Err(error) = keep_capabilities_across_exec() {
        return Errno::from_raw(error.raw_os_error());
    }
    let (arguments, environment) = ([name.as_ptr(), ptr::null()], [ptr::null()]);
    // SAFETY: the descriptors are this process's own copies, and both lists end in a null pointer.
    unsafe {
        if libc::syscall(libc::SYS_close_range, CHANNEL, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) == 0
            && libc::dup2(channel, CHANNEL) == CHANNEL
            && libc::fcntl(CHANNEL, libc::F_SETFD, 0) == 0
        {
            libc::execve(c"/proc/self/exe".as_ptr(), arguments.as_ptr(), environment.as_ptr());
        }
    }
    Errno::last()
}

/// `execve` would otherwise take from a user other than root what the new user namespace gave.
fn keep_capabilities_across_exec() -> rustix::io::Result<()> {
    let needed = CapabilitySet::SYS_ADMIN
        | CapabilitySet::NET_ADMIN
        | CapabilitySet::NET_BIND_SERVICE
        | CapabilitySet::NET_RAW
        | CapabilitySet::SETUID
        | CapabilitySet::SETGID
        | CapabilitySet::SETPCAP;
    let mut sets = capabilities(None)?;
    sets.inheritable = needed;
    set_capabilities(None, sets)?;
    needed.iter().try_for_each(|capability| configure_capability_in_ambient_set(capability, true))
}

/// The descriptor that [`spawn_init`] passed on. Call it once, before anything is opened.
pub fn inherited_channel() -> nix::Result<OwnedFd> {
    // SAFETY: `fcntl` shows that the descriptor is open, and nothing else in this process knows of it.
    unsafe {
        Errno::result(libc::fcntl(CHANNEL, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(CHANNEL))
    }
}

/// Forks init, and returns the child's id in the parent.
pub fn fork_init() -> nix::Result<Option<Pid>> {
    // SAFETY: init never starts a second thread, so the child may do all that the parent could.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Reaps a child or notes its stop, as `waitpid(-1)` with `flags`. nix's own cannot name real-time signals.
pub fn wait_for_any(flags: libc::c_int) -> nix::Result<Option<(Pid, libc::c_int)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &raw mut status, flags) })?;
    Ok((pid != 0).then_some((Pid::from_raw(pid), status)))
}

/// Adds `attributes` to a mount, and with `recursive` to all beneath it.
pub fn restrict_mount(mount: impl AsFd, attributes: MountAttrFlags, recursive: bool) -> nix::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    change_mount(mount, change, recursive)
}

/// Lets a mount be written, but not those beneath it.
pub fn make_writable(mount: impl AsFd) -> nix::Result<()> {
    let change =
        libc::mount_attr { attr_set: 0, attr_clr: libc::MOUNT_ATTR_RDONLY, propagation: 0, userns_fd: 0 };
    change_mount(mount, change, false)
}

fn change_mount(mount: impl AsFd, change: libc::mount_attr, recursive: bool) -> nix::Result<()> {
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let mount = mount.as_fd().as_raw_fd();
    // SAFETY: the path is a C string, and the size is that of the structure passed.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    Errno::result(outcome).map(drop)
}

/// The version of Landlock's interface, or 0 if the kernel has none.
pub fn landlock_version() -> u32 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0, ASK_FOR_VERSION) };
    version.try_into().unwrap_or(0)
}

/// If SIGCHLD is ignored, as a parent can leave it, the kernel reaps children unseen and no wait ever ends.
pub fn notice_children() -> nix::Result<()> {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default action runs no code of ours.
    unsafe { sigaction(Signal::SIGCHLD, &default) }.map(drop)
}

/// Applies a seccomp filter whose calls wait for an answer, and returns where they are heard.
pub fn listen_to_calls(program: &[sock_filter]) -> nix::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: both crates lay an instruction out as the kernel does, and the kernel only reads the program.
    let apply = |flags: libc::c_ulong| unsafe {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        Errno::result(libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        ))
    };
    // Kernels before 5.19 lack the flag, which keeps a signal from failing a call that we have begun to look at.
    let listener = apply(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| apply(0))? as RawFd;
    // SAFETY: the request takes its argument by value, and the descriptor is new and ours alone.
    unsafe {
        // From Linux 6.6, caller and listener then hand one processor back and forth, with no wake-up of another.
        libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS as _, 1u64);
        Ok(OwnedFd::from_raw_fd(listener))
    }
}

/// Waits for the next call of [`listen_to_calls`].
pub fn next_notification(listener: BorrowedFd) -> nix::Result<libc::seccomp_notif> {
    // SAFETY: the structure holds only numbers, the kernel wants it zeroed, and it is what the request writes.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        Errno::result(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV as _, &raw mut call))?;
        Ok(call)
    }
}

/// Lets a waiting call go on as it was made, unless its process has ended meanwhile.
pub fn let_through(listener: BorrowedFd, id: u64) {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let answer = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
    // SAFETY: the structure is what the request reads.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND as _, &raw const answer) };
}

/// Stops `whom` as Ctrl-Z would, in spite of our handler, and returns once this process runs again.
pub fn suspend(whom: Pid) -> nix::Result<()> {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default action runs no code of ours, and the handler put back is the one that was there.
    unsafe {
        let handler = sigaction(Signal::SIGTSTP, &default)?;
        let sent = kill(whom, Signal::SIGTSTP);
        sigaction(Signal::SIGTSTP, &handler).and(sent)
    }
}

/// Sets a variable of this process. It fails if there is a second thread.
pub fn set_variable(name: &str, value: impl AsRef<std::ffi::OsStr>) -> std::io::Result<()> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(std::io::Error::other("a second thread has started"));
    }
    // SAFETY: this is the only thread, so nothing reads the environment meanwhile.
    unsafe { std::env::set_var(name, value) };
    Ok(())
}

const CHANNEL: RawFd = 3;
