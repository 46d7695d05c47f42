//! What both framers must keep to. The first byte chooses the cuts.

#[path = "../src/wire/stream/framing.rs"]
pub mod frame;

use frame::{Framer, Framing};

const LIMIT: usize = 512;

fn frames(framing: Framing, stream: &[u8], size: usize) -> (Vec<Vec<u8>>, bool) {
    let (mut framer, mut frames) = (Framer::new(framing, LIMIT), Vec::new());
    let fits =
        stream.chunks(size).all(|piece| framer.feed(piece, |frame| frames.push(frame.to_vec())).is_ok());
    frames.extend(fits.then(|| framer.rest()));
    (frames, fits)
}

pub fn check(framing: Framing, data: &[u8]) {
    let Some((&size, stream)) = data.split_first() else { return };
    let (whole, fits) = frames(framing, stream, usize::MAX);
    assert_eq!(frames(framing, stream, usize::from(size) + 1), (whole.clone(), fits));
    assert!(!fits || whole.concat() == stream);
    for frame in whole {
        assert!(frame.len() <= LIMIT);
        framing.data(&String::from_utf8_lossy(&frame), &mut String::new());
    }
}
