//! libwebp writes frames with settings that Pillow cannot ask for, and says what they hold.

use libwebp_sys::{
    WebPConfig, WebPDecodeRGBInto, WebPEncode, WebPMemoryWrite, WebPMemoryWriter,
    WebPMemoryWriterClear, WebPMemoryWriterInit, WebPPicture, WebPPictureFree,
    WebPPictureImportRGB,
};

use super::*;

/// The headers of a WebP and of its first chunk.
const CONTAINER: usize = 20;

struct Draw(u64);

impl Draw {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

/// A file with random settings, whose picture has slopes, edges and noise. And libwebp's pixels.
fn encoded(width: usize, height: usize, draw: &mut Draw) -> (Vec<u8>, Vec<u8>) {
    let noise = [1, 4, 30, 256][draw.below(4)];
    let mut sample = |x: usize, y: usize| {
        (x / 3 + y * (x % 3) + (x + 2 * y) / 70 * 40 + draw.below(if y < 40 { noise } else { 1 }))
            as u8
    };
    let mut rgb: Vec<_> =
        (0..3 * width * height).map(|i| sample(i % (3 * width), i / (3 * width))).collect();
    let mut config = WebPConfig::new().unwrap();
    config.quality = [0.0, 10.0, 50.0, 80.0, 95.0, 100.0][draw.below(6)];
    [config.method, config.partitions, config.filter_type, config.filter_sharpness] =
        [5, 4, 2, 8].map(|limit| draw.below(limit) as i32);
    (config.segments, config.filter_strength) = (1 + draw.below(4) as i32, draw.below(101) as i32);
    let (mut picture, stride) = (WebPPicture::new().unwrap(), 3 * width as i32);
    (picture.width, picture.height) = (width as i32, height as i32);
    // SAFETY: `rgb` has that size and stride, the writer outlives the encoding, and its bytes are
    // copied before they are freed.
    unsafe {
        let mut writer: WebPMemoryWriter = std::mem::zeroed();
        WebPMemoryWriterInit(&mut writer);
        picture.writer = Some(WebPMemoryWrite);
        picture.custom_ptr = (&raw mut writer).cast();
        assert_eq!(WebPPictureImportRGB(&mut picture, rgb.as_ptr(), stride), 1);
        assert_eq!(WebPEncode(&config, &mut picture), 1);
        let file = std::slice::from_raw_parts(writer.mem, writer.size).to_vec();
        WebPMemoryWriterClear(&mut writer);
        WebPPictureFree(&mut picture);
        let (to, len) = (rgb.as_mut_ptr(), rgb.len());
        assert!(!WebPDecodeRGBInto(file.as_ptr(), file.len(), to, len, stride).is_null());
        (file, rgb)
    }
}

fn pixels(file: &[u8], region: Region, is_whole: bool, simd: Simd) -> Result<Vec<u8>, Error> {
    let scratch = Scratch::default();
    let planes = decode(&file[CONTAINER..], region, is_whole, simd, &scratch)?;
    let sample = |i: usize| planes.row(i % 3, i / 3 / region.width)[i / 3 % region.width];
    Ok((0..3 * region.area()).map(sample).collect())
}

#[test]
fn any_region_has_libwebps_pixels_for_any_settings_and_level() {
    let mut draw = Draw(1);
    for case in 0..200 {
        let (width, height) = (1 + draw.below(100), 1 + draw.below(150));
        let (file, rgb) = encoded(width, height, &mut draw);
        let (x, y) = (draw.below(width) / 2 * 2, draw.below(height));
        let part = Region::of(y..y + 1 + draw.below(height - y), x..x + 1 + draw.below(width - x));
        for region in [Region::of(0..height, 0..width), part] {
            let rows = rgb.chunks(3 * width).skip(region.y).take(region.height);
            let wanted: Vec<_> = rows.map(|row| &row[3 * region.x..][..3 * region.width]).collect();
            for simd in Simd::levels() {
                let found = pixels(&file, region, case % 2 == 0, simd);
                assert!(found == Ok(wanted.concat()), "case {case}, {region:?}, {simd:?}");
            }
        }
    }
}

#[test]
fn damage_gives_one_outcome_for_any_region_and_level() {
    let (mut draw, mut refused) = (Draw(2), 0);
    for case in 0..200 {
        let (mut file, _) = encoded(40, 70, &mut draw);
        // The size stays as it is.
        let at = CONTAINER + 10 + draw.below(file.len() - CONTAINER - 10);
        file[at] = draw.below(256) as u8;
        let (whole, corner) = (Region::of(0..70, 0..40), Region::of(0..1, 0..1));
        let outcome = pixels(&file, whole, false, Simd::PLAIN);
        assert!(Simd::levels().all(|simd| pixels(&file, whole, false, simd) == outcome), "{case}");
        assert_eq!(pixels(&file, corner, false, Simd::best()).err(), outcome.clone().err());
        refused += usize::from(outcome.is_err());
    }
    assert!((10..190).contains(&refused), "{refused} were refused");
}
