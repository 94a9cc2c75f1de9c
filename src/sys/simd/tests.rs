//! Each operation of [`Vectors`], at every level, against what its description says.

use std::array::from_fn;

use bytemuck::{Pod, cast};
use fearless_simd::prelude::*;

use super::{Simd, Vectors, arrange_pairs, with_vectors};
use crate::types::Rng;

#[test]
fn a_level_is_found_by_its_name_and_any_other_name_is_refused() {
    for level in Simd::levels() {
        assert_eq!(Simd::named(level.name().as_ref()), Ok(level));
    }
    assert_eq!(Simd::named("".as_ref()), Ok(Simd::best()));
    let foreign = if cfg!(target_arch = "aarch64") { "avx2" } else { "neon" };
    for name in [foreign, "avx512", "PLAIN"] {
        let error = Simd::named(name.as_ref()).unwrap_err();
        assert!(error.contains(name) && error.ends_with("plain"), "{error}");
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn there_is_a_level_of_128_bits() {
    assert!(Simd::levels().any(|level| ["sse4", "neon"].contains(&level.name())));
}

#[test]
fn every_operation_does_as_it_says() {
    let mut rng = Rng::new(1);
    for _ in 0..5000 {
        let mut word =
            |_| [0, -1, 1, i16::MIN, i16::MAX, rng.bits() as i16][rng.below(9).min(5) as usize];
        let (a, b): ([i16; 8], [i16; 8]) = (from_fn(&mut word), from_fn(&mut word));
        for vectors in Simd::levels().filter_map(Simd::vectors) {
            with_vectors!(vectors, |v| {
                moves(v, cast(a), cast(b));
                products(v, a, b);
                floats(v, cast(a), cast(b));
            });
        }
    }
}

fn each<V: Vectors, T: Bytes<Bytes = V::u8s>>(v: V, block: impl Pod) -> T {
    T::from_bytes(v.repeat(&cast(block)))
}

#[track_caller]
fn assert_blocks<V: Vectors>(v: V, vector: impl Bytes<Bytes = V::u8s>, block: impl Pod) {
    assert_eq!(vector.to_bytes().as_slice(), each::<V, V::u8s>(v, block).as_slice(), "{v:?}");
}

fn moves<V: Vectors>(v: V, a: [u8; 16], b: [u8; 16]) {
    let (x, y) = (v.repeat(&a), v.repeat(&b));
    let zips = [v.zip::<1>(x, y), v.zip::<2>(x, y), v.zip::<4>(x, y), v.zip::<8>(x, y)];
    for (size, zipped) in [1, 2, 4, 8].into_iter().zip(zips) {
        for (half, zipped) in zipped.into_iter().enumerate() {
            let byte = |i: usize| [a, b][i / size % 2][8 * half + i / size / 2 * size + i % size];
            assert_blocks(v, zipped, from_fn::<_, 16, _>(byte));
        }
    }
    let indices = b.map(|index| if index < 128 { index % 16 } else { index });
    let shuffled = indices.map(|index| *a.get(usize::from(index)).unwrap_or(&0));
    assert_blocks(v, v.shuffle(x, v.repeat(&indices)), shuffled);

    let (words, lanes): ([i16; 16], [i32; 8]) = (cast([a, b]), cast([a, b]));
    for (odd, unzipped) in v.unzip(x.bitcast(), y.bitcast()).into_iter().enumerate() {
        assert_blocks(v, unzipped, from_fn::<_, 4, _>(|i| lanes[2 * i + odd]));
    }
    let packed = lanes.map(|lane| lane.clamp(-32768, 32767) as i16);
    assert_blocks(v, v.pack_i16(x.bitcast(), y.bitcast()), packed);
    assert_blocks(v, v.pack_u8(x.bitcast(), y.bitcast()), words.map(|w| w.clamp(0, 255) as u8));

    let both = v.load_blocks(|index| [&a, &b][index]);
    assert_eq!(*v.block(both, V::BLOCKS - 1), [a, b][V::BLOCKS - 1]);
    let [first, second] = v.widen(both);
    assert_eq!(v.pack_u8(first, second).as_slice(), both.as_slice());
    let (first, second) = both.widen();
    let packed = v.in_order(v.pack_u8(first.bitcast(), second.bitcast()));
    assert_eq!(packed.as_slice(), both.as_slice());
}

fn products<V: Vectors>(v: V, a: [i16; 8], b: [i16; 8]) {
    let lanes = |lane: &dyn Fn(i32, i32) -> i32| -> [i16; 8] {
        from_fn(|i| lane(a[i].into(), b[i].into()) as i16)
    };
    let (x, y): (V::i16s, V::i16s) = (each(v, a), each(v, b));
    assert_blocks(v, v.mul_high(x, y), lanes(&|a, b| (a * b) >> 16));
    let unsigned = lanes(&|a, b| (a & 0xffff).wrapping_mul(b & 0xffff) >> 16);
    assert_blocks(v, v.mul_high_u16(x.bitcast(), y.bitcast()), unsigned);
    assert_blocks(v, v.mul_rounded(x, y | 1), lanes(&|a, b| (a * (b | 1) + 16384) >> 15));

    let weights = v.splat_pair_i16([b[0], a[7]]);
    let dot = |p: i16, q: i16| {
        (i32::from(p) * i32::from(b[0])).wrapping_add(i32::from(q) * i32::from(a[7]))
    };
    for (half, pairs) in v.pair_i16(x, y).into_iter().enumerate() {
        let sums: [i32; 4] = from_fn(|i| dot(a[4 * half + i], b[4 * half + i]).wrapping_add(9));
        assert_blocks(v, v.add_dot(v.splat(9), pairs, weights), sums);
    }
    let mut arranged = a;
    arrange_pairs::<2>(bytemuck::cast_slice_mut(&mut arranged));
    for pairs in [each(v, arranged), v.pair_halves(x.bitcast())] {
        assert_blocks(
            v,
            v.add_dot(v.splat(0), pairs, weights),
            from_fn::<_, 4, _>(|i| dot(a[2 * i], a[2 * i + 1])),
        );
    }

    let [p, q] = [a, b].map(|words| cast::<_, [u8; 16]>(words).map(i16::from));
    for (quarter, pairs) in v.pair_widened(x.bitcast(), y.bitcast()).into_iter().enumerate() {
        let sums: [i32; 4] = from_fn(|i| dot(p[4 * quarter + i], q[4 * quarter + i]));
        assert_blocks(v, v.add_dot(v.splat(0), pairs, weights), sums);
    }
    let (one, other) = (p[3] % 128, 127 - p[3] % 128);
    let weights = v.splat_pair_u8([one as u8, other as u8]);
    for (half, pairs) in v.pair_u8(x.bitcast(), y.bitcast()).into_iter().enumerate() {
        let (p, q) = (&p[8 * half..], &q[8 * half..]);
        let sums: [i16; 8] = from_fn(|i| p[i] * one + q[i] * other);
        assert_blocks(v, v.dot_bytes(pairs, weights), sums);
        let differences: [i16; 8] = from_fn(|i| (q[i] - p[i]) * one);
        assert_blocks(v, v.differences(pairs, one as u8), differences);
    }
    let mut arranged: [u8; 16] = cast(a);
    arrange_pairs::<1>(&mut arranged);
    let sums: [i16; 8] = from_fn(|i| p[2 * i] * one + p[2 * i + 1] * other);
    assert_blocks(v, v.dot_bytes(v.repeat(&arranged), weights), sums);
}

fn floats<V: Vectors>(v: V, a: [i32; 4], b: [i32; 4]) {
    let quarters = a.map(|lane| (lane >> 10) as f32 / 4.0);
    assert_blocks(v, v.round(each(v, quarters)), quarters.map(|x| x.round_ties_even() as i32));

    // From float16's subnormals to beyond its range.
    let small = b.map(|lane| (lane >> (lane & 31)) as f32 / (1u64 << 36) as f32);
    let halves =
        [quarters, small].map(|floats| [floats.map(half::f16::from_f32)].repeat(V::BLOCKS));
    let packed = v.pack_f16(each(v, quarters), each(v, small));
    assert_eq!(packed.as_slice(), bytemuck::cast_slice::<_, u8>(&halves.concat()));

    let (x, y) = (quarters[0], small[1]);
    let error = if V::FUSED { x.mul_add(y, -(x * y)) } else { 0.0 };
    assert_eq!(v.splat::<V::f32s>(x).mul_add(y, -(x * y))[0], error);
}
