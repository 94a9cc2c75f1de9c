//! Base64, for Arrow's schema in a footer and for bytes in JSON.

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

pub(super) fn encode(bytes: &[u8], text: &mut Vec<u8>) {
    for three in bytes.chunks(3) {
        let bits = (0..3).fold(0, |bits, at| bits << 8 | usize::from(*three.get(at).unwrap_or(&0)));
        let digit = |at: usize| DIGITS[(bits >> (18 - 6 * at)) & 63];
        text.extend((0..4).map(|at| if at <= three.len() { digit(at) } else { b'=' }));
    }
}

pub(super) fn decode(text: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut bits, mut held) = (Vec::new(), 0, 0);
    for &digit in text.iter().take_while(|&&digit| digit != b'=') {
        bits = bits << 6 | memchr::memchr(digit, DIGITS)?;
        held += 6;
        if held >= 8 {
            held -= 8;
            bytes.push((bits >> held) as u8);
        }
    }
    Some(bytes)
}
