//! FLAC's CRC-16, at the speed of memory.
//!
//! Its polynomial is x^16 + x^15 + x^2 + 1. Squared seven times over, it keeps those four terms
//! with exponents 128 times as large. So dividing by that multiple takes three XORs for each 16
//! bytes, and leaves 256 bytes for a table to finish.

use symphonia::core::checksum::Crc16Ansi;
use symphonia::core::io::Monitor;

/// Whether the checksum of `bytes`, which end in the one that was stored, comes to zero.
pub(super) fn is_zero(bytes: &[u8]) -> bool {
    let mut crc = Crc16Ansi::new(0);
    let (rows, tail) = bytes.as_chunks::<256>();
    if let Some((last, rows)) = rows.split_last() {
        let words = |row: &[u8; 256]| bytemuck::pod_read_unaligned::<[[u64; 2]; 16]>(row);
        let xor = |a: [u64; 2], b: [u64; 2]| [a[0] ^ b[0], a[1] ^ b[1]];
        // The quotient's latest sixteen words.
        let mut latest = [[0; 2]; 16];
        for row in rows {
            for (i, word) in words(row).into_iter().enumerate() {
                latest[i] =
                    xor(xor(word, latest[i]), xor(latest[(i + 2) % 16], latest[(i + 15) % 16]));
            }
        }
        let mut remainder = words(last);
        remainder[0] = xor(remainder[0], latest[15]);
        for (i, word) in remainder.iter_mut().enumerate() {
            *word = xor(xor(*word, latest[i]), *latest.get(i + 2).unwrap_or(&[0; 2]));
        }
        crc.process_buf_bytes(bytemuck::bytes_of(&remainder));
    }
    crc.process_buf_bytes(tail);
    crc.crc() == 0
}
