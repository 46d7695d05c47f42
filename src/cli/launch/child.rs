//! Runs the agent in the foreground.

use std::io;
use std::process::ExitCode;

use tokio::process::Command;

/// The terminal sends Ctrl-C to the agent too, so we only outlive it. A signal to stop is passed on.
#[cfg(unix)]
pub async fn run(command: &mut Command) -> io::Result<ExitCode> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use tokio::signal::unix::{SignalKind, signal};

    let _outlived = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut child = command.spawn()?;
    let status = loop {
        let passed = tokio::select! {
            status = child.wait() => break status?,
            _ = terminate.recv() => Signal::TERM,
            _ = hangup.recv() => Signal::HUP,
        };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            _ = kill_process(pid, passed);
        }
    };
    // As a shell reports a death by signal.
    Ok(exit_code(status.code().or(status.signal().map(|signal| 128 + signal))))
}

#[cfg(windows)]
pub async fn run(command: &mut Command) -> io::Result<ExitCode> {
    let _outlived = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
    Ok(exit_code(command.spawn()?.wait().await?.code()))
}

fn exit_code(code: Option<i32>) -> ExitCode {
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
