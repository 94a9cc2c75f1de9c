//! The hashes that a manifest has for its shards, with which a download is checked.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::digest::DynDigest;
use xxhash_rust::{xxh3::Xxh3, xxh32::Xxh32, xxh64::Xxh64};

/// Those that `MDSWriter` can use, by its names, and the quickest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Algorithm {
    Xxh3_64,
    #[serde(alias = "xxh128")]
    Xxh3_128,
    Xxh64,
    Xxh32,
    Sha1,
    Sha256,
    Sha224,
    Blake2b,
    Blake2s,
    Sha512,
    Sha384,
    Md5,
    Sha3_224,
    Sha3_256,
    Sha3_384,
    Sha3_512,
    #[serde(other)]
    Unknown,
}

/// The first 64 bits of a digest in hexadecimal, or all of a shorter one. They are enough to find
/// damage, and fit in the index.
pub(super) fn leading_bits(digest: &str) -> Option<u64> {
    u64::from_str_radix(digest.get(..16).unwrap_or(digest), 16).ok()
}

enum Hasher {
    Xxh3_64(Box<Xxh3>),
    Xxh3_128(Box<Xxh3>),
    Xxh64(Xxh64),
    Xxh32(Xxh32),
    Other(Box<dyn DynDigest>),
}

/// Hashes what is read through it.
pub(super) struct Hashed<R> {
    input: R,
    hasher: Option<Hasher>,
}

impl<R: Read> Hashed<R> {
    pub fn new(input: R, algorithm: Option<Algorithm>) -> Self {
        fn other<D: DynDigest + Default + 'static>() -> Option<Hasher> {
            Some(Hasher::Other(Box::<D>::default()))
        }
        let hasher = algorithm.and_then(|algorithm| match algorithm {
            Algorithm::Xxh3_64 => Some(Hasher::Xxh3_64(Box::default())),
            Algorithm::Xxh3_128 => Some(Hasher::Xxh3_128(Box::default())),
            Algorithm::Xxh64 => Some(Hasher::Xxh64(Xxh64::new(0))),
            Algorithm::Xxh32 => Some(Hasher::Xxh32(Xxh32::new(0))),
            Algorithm::Sha1 => other::<sha1::Sha1>(),
            Algorithm::Sha224 => other::<sha2::Sha224>(),
            Algorithm::Sha256 => other::<sha2::Sha256>(),
            Algorithm::Sha384 => other::<sha2::Sha384>(),
            Algorithm::Sha512 => other::<sha2::Sha512>(),
            Algorithm::Blake2b => other::<blake2::Blake2b512>(),
            Algorithm::Blake2s => other::<blake2::Blake2s256>(),
            Algorithm::Md5 => other::<md5::Md5>(),
            Algorithm::Sha3_224 => other::<sha3::Sha3_224>(),
            Algorithm::Sha3_256 => other::<sha3::Sha3_256>(),
            Algorithm::Sha3_384 => other::<sha3::Sha3_384>(),
            Algorithm::Sha3_512 => other::<sha3::Sha3_512>(),
            Algorithm::Unknown => None,
        });
        Self { input, hasher }
    }

    /// Reads to the end, and gives the [leading bits](leading_bits) of the digest, if there is one.
    pub fn finish(mut self) -> io::Result<Option<u64>> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(self.hasher.map(|hasher| match hasher {
            Hasher::Xxh3_64(own) => own.digest(),
            Hasher::Xxh3_128(own) => (own.digest128() >> 64) as u64,
            Hasher::Xxh64(own) => own.digest(),
            Hasher::Xxh32(own) => own.digest().into(),
            Hasher::Other(own) => {
                u64::from_be_bytes(*own.finalize().first_chunk().expect("it has 128 bits or more"))
            }
        }))
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(bytes)?;
        match &mut self.hasher {
            Some(Hasher::Xxh3_64(own) | Hasher::Xxh3_128(own)) => own.update(&bytes[..read]),
            Some(Hasher::Xxh64(own)) => own.update(&bytes[..read]),
            Some(Hasher::Xxh32(own)) => own.update(&bytes[..read]),
            Some(Hasher::Other(own)) => own.update(&bytes[..read]),
            None => {}
        }
        Ok(read)
    }
}
