//! What the boxes attached to an item or a track say about its image.

use crate::codec::iso_boxes::{Fields, Kind};

/// The colour description, in the code points of ITU-T H.273.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Nclx {
    pub primaries: u16,
    pub matrix: u16,
    pub full_range: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Properties {
    /// Width and height.
    pub size: (u32, u32),
    /// It overrides what the AV1 data says.
    pub coding: Option<Nclx>,
    /// The samples have 10 or 12 bits.
    pub is_deep: bool,
    pub operating_point: u8,
    /// It asks for a certain one of its layers, instead of the last.
    pub selects_layer: bool,
    /// For an auxiliary image, whether it is an alpha plane.
    pub is_alpha: Option<bool>,
    /// Quarter turns anticlockwise, which come before the mirror.
    turns: usize,
    /// 0 swaps top and bottom, and 1 left and right.
    mirror: Option<usize>,
}

impl Properties {
    /// Takes in one box, and ignores a kind that it does not know. `None` if it is too short.
    pub fn add(&mut self, kind: Kind, body: &[u8]) -> Option<()> {
        let mut fields = Fields(body);
        match &kind {
            b"ispe" => {
                fields.version()?;
                self.size = (fields.number(4)? as u32, fields.number(4)? as u32);
            }
            b"colr" if fields.kind()? == *b"nclx" => {
                let (primaries, _transfer) = (fields.number(2)? as u16, fields.number(2)?);
                let (matrix, full_range) = (fields.number(2)? as u16, fields.number(1)? >= 0x80);
                self.coding = Some(Nclx { primaries, matrix, full_range });
            }
            b"av1C" => self.is_deep = body.get(2)? & 0x40 != 0,
            b"a1op" => self.operating_point = body.first().copied().filter(|&point| point < 32)?,
            b"lsel" => self.selects_layer = fields.number(2)? != 0xffff,
            b"auxC" | b"auxi" => {
                let alpha = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha";
                let name = body.get(4..)?.split(|&byte| byte == 0).next()?;
                self.is_alpha = Some(name == alpha || name == b"urn:mpeg:hevc:2015:auxid:1");
            }
            b"irot" => self.turns = usize::from(body.first()? & 3),
            b"imir" => self.mirror = Some(usize::from(body.first()? & 1)),
            _ => {}
        }
        Some(())
    }

    /// The EXIF orientation that does the same as its turns and its mirror.
    pub fn orientation(&self) -> u16 {
        match self.mirror {
            None => [1, 8, 3, 6][self.turns],
            Some(axis) => [[4, 2], [5, 7], [2, 4], [7, 5]][self.turns][axis],
        }
    }
}
