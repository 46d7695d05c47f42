#![no_main]

mod framing;

libfuzzer_sys::fuzz_target!(|data: &[u8]| framing::check(framing::frame::Framing::Lines, data));
