//! The records of a TCP or Unix link. However the stream is split into reads, the records must be
//! those of the whole stream, and the first bad record must end the link.

use fanwire_sys::{Listener, StreamSocket, random_u64};

thread_local! {
    static LISTENER: (Listener, String) = {
        let name = format!("fanwire-fuzz/{:016x}", random_u64().unwrap());
        (Listener::local(&name).unwrap(), name)
    };
}

/// The first byte is the size of the pieces.
pub fn seeds() -> Vec<Vec<u8>> {
    let record = |len: u16| [&len.to_le_bytes()[..], &vec![b'F'; len.into()]].concat();
    let stream = [1, 2, 40, 300, 3].map(record).concat();
    vec![
        [&[1], &stream[..]].concat(),
        [&[50], &stream[..]].concat(),
        [vec![255], record(u16::MAX)].concat(),
    ]
}

/// The whole records, and whether bytes that are no record follow them.
fn expected(mut stream: &[u8]) -> (Vec<Vec<u8>>, bool) {
    let mut records = Vec::new();
    while let [low, high, mark, ..] = *stream {
        let end = 2 + usize::from(u16::from_le_bytes([low, high]));
        if end == 2 || mark != b'F' {
            return (records, true);
        }
        let Some(record) = stream.get(2..end) else { break };
        records.push(record.to_vec());
        stream = &stream[end..];
    }
    (records, false)
}

pub fn run(input: &[u8]) -> bool {
    let Some((&piece, stream)) = input.split_first() else { return false };
    let (sender, mut receive) = LISTENER.with(|(listener, name)| {
        let sender = StreamSocket::local(name).unwrap();
        (sender, fanwire::fuzz_link(listener.accept().unwrap().unwrap()))
    });
    let mut records = Vec::new();
    let piece = usize::from(piece).max(1).max(stream.len() / 64).min(32 << 10);
    let is_refused = stream.chunks(piece).any(|piece| {
        assert_eq!(sender.send(piece, &mut Vec::new()).unwrap(), piece.len());
        receive(&mut records).is_err()
    });
    let found = (records, is_refused);
    assert_eq!(found, expected(stream));
    !found.0.is_empty()
}
