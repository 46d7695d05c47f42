//! The `toolcall-proxy` program.

/// A request costs about a tenth less with it than with glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolcall_proxy::run()
}
