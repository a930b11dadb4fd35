#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = fanwire_fuzz::key_file::run(input));
