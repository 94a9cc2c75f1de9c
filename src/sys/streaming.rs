//! Stores that bypass the cache.
//!
//! A large batch is next read by another core or a GPU, and its pages have long left the cache. An
//! ordinary store would first read each of their lines.

/// Values from this many bytes up are worth streaming.
pub(crate) const LARGE: usize = 256 << 10;

/// Copies `from` into `to`. Call [`fence`] before anything else uses `to`.
#[inline]
pub(crate) fn copy(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if to.len() >= 256 {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};

        assert_eq!(from.len(), to.len());
        let (head, rest) = to.split_at_mut(to.as_ptr().addr().wrapping_neg() % 64);
        let (from_head, from_rest) = from.split_at(head.len());
        let ((lines, tail), (from_lines, from_tail)) =
            (rest.as_chunks_mut::<64>(), from_rest.as_chunks::<64>());
        head.copy_from_slice(from_head);
        for (line, &from) in lines.iter_mut().zip(from_lines) {
            for (at, quarter) in bytemuck::cast::<_, [__m128i; 4]>(from).into_iter().enumerate() {
                // SAFETY: the line is aligned and holds four vectors, and x86-64 always has SSE2.
                unsafe { _mm_stream_si128(line.as_mut_ptr().cast::<__m128i>().add(at), quarter) };
            }
        }
        return tail.copy_from_slice(from_tail);
    }
    to.copy_from_slice(from);
}

/// Orders the streamed stores before whatever this thread does next.
pub(crate) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_exact_at_any_offset_and_length() {
        let from: Vec<_> = (0..400).map(|at| (1 + at % 251) as u8).collect();
        for (offset, len) in (0..64).flat_map(|offset| (250..330).map(move |len| (offset, len))) {
            let (mut to, mut wanted) = ([0; 400], [0; 400]);
            copy(&from[..len], &mut to[offset..][..len]);
            fence();
            wanted[offset..][..len].copy_from_slice(&from[..len]);
            assert_eq!(to, wanted);
        }
    }
}
