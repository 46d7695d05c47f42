//! The `toolcall-proxy` program.

fn main() -> std::process::ExitCode {
    toolcall_proxy::run()
}
