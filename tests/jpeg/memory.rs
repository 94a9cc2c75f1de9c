//! The decoder takes its memory from the scratch space alone, and little of it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use flatbatch::Scratch;
use flatbatch::internals::Simd;
use flatbatch::internals::jpeg::Jpeg;

use crate::decoding::{decode_whole, request, segment};
use crate::pillow::{self, Answer};

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it hands every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that this thread takes from the heap to decode all of `file`.
fn allocated(file: &[u8], checkpoints: Option<&[u8]>, scratch: &mut Scratch) -> usize {
    let before = ALLOCATED.get();
    scratch.reset();
    let jpeg = Jpeg::parse(file, scratch).unwrap();
    let request = request([0, 0, jpeg.width(), jpeg.height()], checkpoints, Simd::best());
    jpeg.decode(&request, scratch, &mut |_| {}).ok();
    ALLOCATED.get() - before
}

#[test]
fn warm_decode_makes_no_heap_allocation() {
    let Some(answers) = pillow::generate(7, 40) else { return };
    let checkpoints: Vec<_> =
        answers.iter().map(|a| decode_whole(&a.file).unwrap().checkpoints).collect();
    let mut scratch = Scratch::default();
    let mut epoch = || -> usize {
        let both = |(Answer { file, .. }, checkpoints): (&Answer, &Option<Vec<u8>>)| {
            allocated(file, None, &mut scratch)
                + allocated(file, checkpoints.as_deref(), &mut scratch)
        };
        answers.iter().zip(&checkpoints).map(both).sum()
    };
    assert!(epoch() > 0, "the count misses the scratch space's own growth");
    epoch();
    assert_eq!(epoch(), 0);
}

#[test]
fn small_file_that_claims_to_be_huge_takes_little_memory() {
    let Some(answers) = pillow::generate(7, 40) else { return };
    for Answer { name, mut file, .. } in answers {
        let frame = segment(&file, 0xC0).or(segment(&file, 0xC2)).unwrap().start;
        file[frame + 5..][..4].copy_from_slice(&[0xFF, 0xFF, 0x10, 0]);
        let bytes = allocated(&file, None, &mut Scratch::default());
        assert!(bytes < (8 << 20) + 8 * file.len(), "{name} took {bytes} bytes");
    }
}
