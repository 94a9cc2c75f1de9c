//! The coefficients of each macroblock (section 13).
//!
//! They are most of a file, and their bits are by design hard to predict. So the trees of all of a
//! block's tokens are one graph here, and the loop that walks it branches only at the block's end.

use bytemuck::Zeroable;

use super::bits::Bits;
use super::modes::Modes;
use crate::sys::{OutOfMemory, Scratch, Simd};

const ZIGZAG: [usize; 16] = [0, 1, 4, 8, 5, 2, 3, 6, 9, 12, 13, 10, 7, 11, 14, 15];
const BANDS: [usize; 16] = [0, 1, 2, 3, 6, 4, 5, 6, 6, 6, 6, 6, 6, 6, 6, 7];
/// The probabilities of the extra bits in the four categories of values from [`LARGE`] up.
const EXTRA_BITS: [&[u8]; 4] = [
    &[173, 148, 140],
    &[176, 155, 140, 135],
    &[180, 157, 141, 134, 130],
    &[254, 254, 243, 230, 196, 177, 153, 140, 133, 130, 129],
];
/// These values are rare, and leave the graph.
const LARGE: i8 = 11;

/// The nodes of one coefficient are a tree for each of three contexts, then the extra bit of 5 and
/// 6, the three that tell 7 to 10 apart, and the sign of each value. Coefficients are in raster order.
const TREE: usize = 11;
const EXTRA: usize = 3 * TREE;
const EXTRA_PROBABILITIES: [u8; 4] = [159, 165, 145, 145];
const SIGNS: usize = EXTRA + EXTRA_PROBABILITIES.len();
const NODES_EACH: usize = 64;
const NODES: usize = 16 * NODES_EACH;
/// No edge leads back to the first node, so its number stands for leaving the graph.
const END: usize = 0;

/// The kinds of block.
const LUMA_WITHOUT_DC: usize = 0;
const LUMA_DC: usize = 1;
const CHROMA: usize = 2;
const LUMA: usize = 3;

/// The lane of `Coefficients::others` that holds the block of luma's DCs.
pub const LUMA_DC_LANE: usize = 8;

/// What follows from a bit. From the lowest byte up: the next node's probability, which is filled in
/// for each frame, and the coefficient so far. That node is in the top ten bits.
const fn edge(node: usize, value: i8) -> u32 {
    (node as u32) << 22 | (value as u8 as u32) << 8
}

#[inline(always)]
fn target(edge: u32) -> usize {
    (edge >> 22) as usize
}

/// Each node's edges for a 0 and a 1.
static GRAPH: [[u32; 2]; NODES] = {
    let (mut graph, mut i) = ([[0; 2]; NODES], 0);
    while i < NODES {
        let (position, node) = (i / NODES_EACH, i % NODES_EACH);
        graph[ZIGZAG[position] * NODES_EACH + node] = edges(position, node);
        i += 1;
    }
    graph
};

/// The edges of a node of the coefficient that is read in this `position`.
const fn edges(position: usize, node: usize) -> [u32; 2] {
    const fn onward(position: usize, node: usize, value: i8) -> u32 {
        edge(if position < 15 { ZIGZAG[position + 1] * NODES_EACH + node } else { END }, value)
    }
    const fn pair(zero: usize, one: usize) -> [u32; 2] {
        [edge(zero, 0), edge(one, 0)]
    }

    let first = ZIGZAG[position] * NODES_EACH;
    // The sign of a value is at `sign + value`.
    let (root, extra, sign) = (first + node / TREE * TREE, first + EXTRA, first + SIGNS - 1);
    match (node, node % TREE) {
        (..EXTRA, 0) => pair(END, root + 1),
        // A zero is never the last token, so the next one skips that question.
        (..EXTRA, 1) => [onward(position, 1, 0), edge(root + 2, 0)],
        (..EXTRA, 2) => pair(sign + 1, root + 3),
        (..EXTRA, 3) => pair(root + 4, root + 6),
        (..EXTRA, 4) => pair(sign + 2, root + 5),
        (..EXTRA, 5) => pair(sign + 3, sign + 4),
        (..EXTRA, 6) => [edge(root + 7, 0), edge(END, LARGE)],
        (..EXTRA, _) => pair(extra, extra + 1),
        (EXTRA..SIGNS, _) => match node - EXTRA {
            0 => pair(sign + 5, sign + 6),
            1 => pair(extra + 2, extra + 3),
            2 => pair(sign + 7, sign + 8),
            _ => pair(sign + 9, sign + 10),
        },
        _ => {
            let (value, next) =
                ((node - SIGNS + 1) as i8, if node == SIGNS { TREE } else { 2 * TREE });
            [onward(position, next, value), onward(position, next, -value)]
        }
    }
}

/// Whether the blocks along one side of a macroblock have tokens.
#[derive(Clone, Copy, Default)]
pub struct EdgeFlags {
    luma: [bool; 4],
    chroma: [bool; 4],
    luma_dc: bool,
}

/// A macroblock's quantised coefficients: a row for each, with a lane for each block.
#[repr(C, align(32))]
pub struct Coefficients {
    pub luma: [[i16; 16]; 16],
    /// The four blocks of each chroma plane, and that of luma's DCs.
    pub others: [[i16; 16]; 16],
    pub has_luma: bool,
    pub has_luma_dc: bool,
    pub has_chroma: bool,
}

impl Coefficients {
    pub const NONE: Self = Self {
        luma: [[0; 16]; 16],
        others: [[0; 16]; 16],
        has_luma: false,
        has_luma_dc: false,
        has_chroma: false,
    };
}

/// The graph of each kind of block, with one frame's probabilities.
pub struct TokenTrees<'a>(&'a [Graph; 4]);

#[derive(Clone, Copy, Zeroable)]
struct Graph {
    edges: [[u32; 2]; NODES],
    probabilities: [u8; NODES],
}

impl<'a> TokenTrees<'a> {
    pub fn new(all: &[u8; 4 * 8 * EXTRA], scratch: &'a Scratch) -> Result<Self, OutOfMemory> {
        let graphs = &mut scratch.zeroed::<[Graph; 4]>(1)?[0];
        for (graph, bands) in graphs.iter_mut().zip(all.as_chunks::<EXTRA>().0.chunks(8)) {
            let Graph { edges, probabilities } = graph;
            probabilities.fill(128);
            for (coefficient, band) in ZIGZAG.into_iter().zip(BANDS) {
                let own = &mut probabilities[coefficient * NODES_EACH..];
                own[..EXTRA].copy_from_slice(&bands[band]);
                own[EXTRA..SIGNS].copy_from_slice(&EXTRA_PROBABILITIES);
            }
            for (to, &edge) in edges.as_flattened_mut().iter_mut().zip(GRAPH.as_flattened()) {
                *to = edge | u32::from(probabilities[target(edge)]);
            }
        }
        Ok(Self(graphs))
    }

    /// Reads the next macroblock's tokens into `found`, which is clear, and leaves its flags in
    /// `above` and `left`.
    // Inlined into the decoder's loop, it would have too few registers.
    #[inline(never)]
    pub fn read(
        &self,
        partition: &mut Bits<'_>,
        modes: &Modes,
        (above, left): (&mut EdgeFlags, &mut EdgeFlags),
        found: &mut Coefficients,
        simd: Simd,
    ) {
        simd.vectorised(
            #[inline(always)]
            || self.macroblock(partition, modes, above, left, found),
        );
    }

    #[inline(always)]
    fn macroblock(
        &self,
        partition: &mut Bits<'_>,
        modes: &Modes,
        above: &mut EdgeFlags,
        left: &mut EdgeFlags,
        found: &mut Coefficients,
    ) {
        if !modes.has_tokens {
            for flags in [above, left] {
                *flags =
                    EdgeFlags { luma_dc: flags.luma_dc && modes.is_split, ..Default::default() };
            }
            return;
        }
        let bits = &mut { *partition };
        if !modes.is_split {
            let flags = (&mut above.luma_dc, &mut left.luma_dc);
            found.has_luma_dc = self.block(bits, LUMA_DC, flags, &mut found.others, LUMA_DC_LANE);
        }
        let kind = if modes.is_split { LUMA } else { LUMA_WITHOUT_DC };
        for lane in 0..16 {
            let flags = (&mut above.luma[lane % 4], &mut left.luma[lane / 4]);
            found.has_luma |= self.block(bits, kind, flags, &mut found.luma, lane);
        }
        for lane in 0..8 {
            let flags = (&mut above.chroma[lane / 4 * 2 + lane % 2], &mut left.chroma[lane / 2]);
            found.has_chroma |= self.block(bits, CHROMA, flags, &mut found.others, lane);
        }
        *partition = *bits;
    }

    /// Reads a block into `lane`, and says whether it has any token before its end.
    #[inline(always)]
    fn block(
        &self,
        bits: &mut Bits<'_>,
        kind: usize,
        (above, left): (&mut bool, &mut bool),
        to: &mut [[i16; 16]; 16],
        lane: usize,
    ) -> bool {
        let (graph, context) = (&self.0[kind], usize::from(*above) + usize::from(*left));
        let first = usize::from(kind == LUMA_WITHOUT_DC) * NODES_EACH + context * TREE;
        let has_tokens = bits.read(graph.probabilities[first]);
        (*above, *left) = (has_tokens, has_tokens);
        if !has_tokens {
            return false;
        }
        let mut edge = graph.edges[first][1];
        loop {
            let mut node;
            loop {
                node = target(edge);
                edge = bits.choose(edge as u8, graph.edges[node]);
                to[node / NODES_EACH][lane] = edge as i16 >> 8;
                if target(edge) == END {
                    break;
                }
            }
            if edge as i16 >> 8 != i16::from(LARGE) {
                return true;
            }
            // The nodes that choose among the four categories follow the one after this.
            (to[node / NODES_EACH][lane], *bits) =
                large_value(*bits, &graph.probabilities, node + 2);
            edge = graph.edges[node - node % NODES_EACH + SIGNS + 1][0];
            if target(edge) == END {
                return true;
            }
        }
    }
}

#[cold]
#[inline(never)]
fn large_value<'b>(mut bits: Bits<'b>, probabilities: &[u8], node: usize) -> (i16, Bits<'b>) {
    let high = bits.choose(probabilities[node], [0, 1]) as usize;
    let category = 2 * high + bits.choose(probabilities[node + 1 + high], [0, 1]) as usize;
    let mut extra = 0;
    for &probability in EXTRA_BITS[category] {
        extra = 2 * extra + bits.choose(probability, [0, 1]) as i16;
    }
    ((3 + (8 << category) + extra) * (bits.choose(128, [2, 0]) as i16 - 1), bits)
}
