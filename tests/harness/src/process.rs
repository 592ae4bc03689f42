//! Child processes that never outlive their test.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, set_parent_process_death_signal};

use crate::wait::until;

/// A free loopback port. It is below the range that the kernel hands out, so it stays free.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (10_000 + (std::process::id() % 20 * 1000 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 22_000) as u16;
    std::iter::repeat_with(next)
        .take(22_000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a port is free")
}

/// What a finished command printed.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Ran {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a command to its end, with `input` on its standard input.
pub async fn run(mut command: Command, input: &str) -> Ran {
    let input = input.to_owned();
    let finish = move || {
        let mut child =
            tied(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut stdin = child.stdin.take().expect("it is piped");
        std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    };
    let output = tokio::task::spawn_blocking(finish).await.expect("the thread ends").expect("the command starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Has the kernel kill the child when the thread that starts it ends, however that happens.
#[allow(unsafe_code, reason = "there is no safe way to run code between fork and exec")]
fn tied(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) }
}

/// A running program. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, with its output added to the file `log`.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = || File::options().create(true).append(true).open(log).expect("the log can be written");
        // In a group of its own, Ctrl-C reaches only us, and we stop things in order.
        let child = tied(command).process_group(0).stdin(Stdio::null()).stdout(file()).stderr(file()).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())),
            log: log.into(),
        }
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process exists");
    }

    /// Sends a signal, and blocks until the process has ended.
    pub fn stop(&mut self, signal: Signal) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(signal);
            drop(self.child.wait());
        }
    }

    /// Waits for the process to end by itself.
    pub async fn exit(&mut self) -> ExitStatus {
        until("the process to exit", async || self.child.try_wait().expect("the process is ours")).await
    }

    /// Whether the process has ended.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().expect("the process is ours").is_some()
    }

    /// Fails, with the log, if the process has ended.
    pub fn assert_running(&mut self) {
        assert!(!self.has_exited(), "it has exited:\n{}", self.log());
    }

    /// Everything that it has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The most memory that it has had resident, in MiB.
    pub fn peak_mib(&self) -> f64 {
        let status = procfs::process::Process::new(self.child.id() as i32).and_then(|process| process.status());
        status.ok().and_then(|status| status.vmhwm).expect("the process is running") as f64 / 1024.0
    }

    /// The CPU time that it has used, in seconds.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = procfs::process::Process::new(self.child.id() as i32).and_then(|process| process.stat());
        let stat = stat.expect("the process is running");
        (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking()
            && self.log.file_name().is_some_and(|name| name.to_string_lossy().starts_with("fleet-"))
        {
            let log = self.log();
            eprintln!(
                "--- the end of {}\n{}",
                self.log.display(),
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
