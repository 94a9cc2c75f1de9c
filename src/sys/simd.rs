//! The choice between SIMD kernels and their portable versions.

use std::sync::OnceLock;

/// An instruction level that this processor is known to have.
///
/// The field is private, so holding a value whose [`avx2`](Self::avx2) is true proves that the
/// kernels of that level may be called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    avx2: bool,
}

impl Simd {
    /// Portable code alone.
    pub const PLAIN: Self = Self { avx2: false };

    /// The best level at hand, or [`PLAIN`](Self::PLAIN) under `FLATBATCH_SIMD=plain`.
    pub fn chosen() -> Self {
        static CHOSEN: OnceLock<Simd> = OnceLock::new();
        *CHOSEN.get_or_init(|| match std::env::var_os("FLATBATCH_SIMD") {
            Some(level) if level == "plain" => Self::PLAIN,
            _ => Self::best(),
        })
    }

    /// The best level that the processor has.
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        let avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
            && is_x86_feature_detected!("movbe")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("fma");
        #[cfg(not(target_arch = "x86_64"))]
        let avx2 = false;
        Self { avx2 }
    }

    /// Whether AVX2 may be used, and with it BMI1, BMI2, LZCNT, POPCNT, MOVBE, F16C and FMA.
    pub fn avx2(self) -> bool {
        self.avx2
    }

    /// Runs portable code that the compiler may vectorise for this level. Mark the closure, and
    /// all that it calls, `#[inline(always)]`.
    #[inline]
    pub fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
            fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: `self.avx2` proves that the processor has all of these.
            return unsafe { with_avx2(work) };
        }
        work()
    }
}
