//! Packs the binary's relocations where glibc can load them so. Unpacked, they are a megabyte of the idle memory.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // With another target or linker, the binary may be meant for an older system than this one.
    let is_for_this_system = var("HOST") == var("TARGET") && var("RUSTC_LINKER").is_err();
    if is_for_this_system
        && var("CARGO_CFG_TARGET_ENV").as_deref() == Ok("gnu")
        && glibc_version() >= Some((2, 36))
    {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let output =
        String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = output.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
