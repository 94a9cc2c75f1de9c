//! The choice between levels of SIMD instructions.
//!
//! A kernel is written once, generic over [`Vectors`], and [`with_vectors!`] compiles it for each
//! level. Beside it stands a plain twin that gives the same bytes.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod tests;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ffi::OsStr;
use std::fmt;
use std::sync::OnceLock;

pub(crate) use vectors::{Vectors, arrange_pairs};

/// A level of instructions that this processor is known to have: plain, SSE4, AVX2 or NEON.
#[derive(Clone, Copy)]
pub struct Simd(Option<AnyVectors>);

/// The [`Vectors`] of any level but the plain one. Each proves that the processor has its level.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AnyVectors {
    #[cfg(target_arch = "x86_64")]
    Sse4(fearless_simd::x86::Sse4_2),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::aarch64::Neon),
}

/// `with_vectors!(any, |v| kernel(v))` compiles a kernel for each level, and runs that of `any`.
///
/// All that handles a vector must be `#[inline(always)]`, or it is compiled without the level's
/// instructions and is many times slower. So use functions and `for`, not closures and `map`.
macro_rules! with_vectors {
    ($any:expr, |$v:pat_param| $kernel:expr) => {
        match $any {
            #[cfg(target_arch = "x86_64")]
            $crate::sys::simd::AnyVectors::Sse4(v) => {
                with_vectors!(sse4: "cmpxchg16b,fxsr,popcnt,sse4.2", v, $v, $kernel)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::sys::simd::AnyVectors::Avx2(v) => with_vectors!(
                avx2: "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave",
                v, $v, $kernel
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::sys::simd::AnyVectors::Neon(v) => with_vectors!(neon: "neon", v, $v, $kernel),
        }
    };
    // With `fearless_simd`'s own `vectorize`, a profile would give all kernels one name.
    ($level:ident: $features:literal, $token:ident, $v:pat_param, $kernel:expr) => {{
        #[target_feature(enable = $features)]
        fn $level<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        let work = $crate::sys::simd::once(
            #[inline(always)]
            || {
                let $v = $token;
                $kernel
            },
        );
        // SAFETY: these are the features that the token proves.
        unsafe { $level(work) }
    }};
}
pub(crate) use with_vectors;

/// Makes a closure `FnOnce` alone. Any other is called through a shim that is not inlined.
#[inline(always)]
pub(crate) fn once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

impl Simd {
    /// Portable code alone.
    pub const PLAIN: Self = Self(None);

    /// Every level that the processor has, from the best to [`PLAIN`](Self::PLAIN).
    pub fn levels() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let found = {
            let level = fearless_simd::Level::new();
            [level.as_avx2().map(AnyVectors::Avx2), level.as_sse4_2().map(AnyVectors::Sse4)]
        };
        #[cfg(target_arch = "aarch64")]
        let found = [fearless_simd::Level::new().as_neon().map(AnyVectors::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let found = [];
        found.into_iter().filter(Option::is_some).map(Self).chain([Self::PLAIN])
    }

    /// The best level that the processor has.
    pub fn best() -> Self {
        Self::levels().next().unwrap_or(Self::PLAIN)
    }

    /// The level that `FLATBATCH_SIMD` names, or the best if it is empty or not set.
    pub(crate) fn requested() -> Result<Self, &'static str> {
        static REQUESTED: OnceLock<Result<Simd, String>> = OnceLock::new();
        let read = || Self::named(&std::env::var_os("FLATBATCH_SIMD").unwrap_or_default());
        REQUESTED.get_or_init(read).as_ref().copied().map_err(String::as_str)
    }

    /// The level for work outside a plan, such as reading headers. Plans refuse a wrong
    /// `FLATBATCH_SIMD`, and here it gives the best level.
    pub fn chosen() -> Self {
        Self::requested().unwrap_or_else(|_| Self::best())
    }

    fn named(name: &OsStr) -> Result<Self, String> {
        Self::levels().find(|level| name.is_empty() || name == level.name()).ok_or_else(|| {
            let names: Vec<_> = Self::levels().map(Self::name).collect();
            format!("FLATBATCH_SIMD is {name:?}, but this processor has only {}", names.join(", "))
        })
    }

    /// What `FLATBATCH_SIMD` calls this level.
    pub fn name(self) -> &'static str {
        match self.0 {
            None => "plain",
            #[cfg(target_arch = "x86_64")]
            Some(AnyVectors::Sse4(_)) => "sse4",
            #[cfg(target_arch = "x86_64")]
            Some(AnyVectors::Avx2(_)) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Some(AnyVectors::Neon(_)) => "neon",
        }
    }

    /// Whether AVX2 may be used, and with it BMI1, BMI2, LZCNT, POPCNT, MOVBE, F16C and FMA.
    #[inline]
    pub fn avx2(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Some(AnyVectors::Avx2(_)) => true,
            _ => false,
        }
    }

    /// What [`with_vectors!`] takes, unless the level is plain.
    #[inline]
    pub(crate) fn vectors(self) -> Option<AnyVectors> {
        self.0
    }

    /// Runs portable code that the compiler may vectorise for this level. Mark the closure, and
    /// all that it calls, `#[inline(always)]`.
    #[inline]
    pub fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        // All code for aarch64 is compiled with NEON.
        #[cfg(target_arch = "x86_64")]
        if let Some(vectors) = self.0 {
            return with_vectors!(vectors, |_| work());
        }
        work()
    }
}

impl PartialEq for Simd {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Simd {}

impl fmt::Debug for Simd {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Asserts that `kernel` gives at every level what it gives at the plain one.
#[cfg(test)]
#[track_caller]
pub(crate) fn assert_levels_agree<T: PartialEq + fmt::Debug>(
    case: impl fmt::Debug,
    mut kernel: impl FnMut(Simd) -> T,
) {
    let plain = kernel(Simd::PLAIN);
    for simd in Simd::levels().filter(|&simd| simd != Simd::PLAIN) {
        assert_eq!(kernel(simd), plain, "{simd:?}: {case:?}");
    }
}
