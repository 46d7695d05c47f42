#![no_main]

use framing::frame::Framing;

libfuzzer_sys::fuzz_target!(|data: &[u8]| framing::check(Framing::Lines, data));
