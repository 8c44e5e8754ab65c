//! Scaling down an image that is too large.

use std::io::Cursor;

use agent_core::provider::fit_image;
use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, GenericImageView, ImageEncoder, ImageFormat, RgbImage, RgbaImage};

use crate::images::png;

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn fitted(file: &[u8]) -> Option<(String, DynamicImage)> {
    let (media_type, data) = fit_image("image/wrong", &BASE64_STANDARD.encode(file))?;
    assert_eq!(fit_image(&media_type, &data), None, "it fits now");
    let format = ImageFormat::from_mime_type(&media_type).unwrap();
    Some((media_type, image::load_from_memory_with_format(&BASE64_STANDARD.decode(data).unwrap(), format).unwrap()))
}

#[test]
fn an_image_with_too_many_pixels_keeps_its_shape_in_any_format() {
    for (format, media_type) in [
        (ImageFormat::Png, "image/png"),
        (ImageFormat::Jpeg, "image/jpeg"),
        (ImageFormat::Gif, "image/png"),
        (ImageFormat::WebP, "image/png"),
    ] {
        assert!(fitted(&encoded(RgbImage::new(2000, 4), format)).is_none());
        let (scaled_type, scaled) = fitted(&encoded(RgbImage::new(10_000, 10), format)).unwrap();
        assert_eq!((&*scaled_type, scaled.dimensions()), (media_type, (2000, 2)));
    }
    assert_eq!(fitted(&encoded(RgbImage::new(1, 9000), ImageFormat::Png)).unwrap().1.dimensions(), (1, 2000));
}

#[test]
fn an_image_with_too_many_bytes_becomes_a_jpeg_on_white() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = RgbaImage::from_fn(800, 800, |_, _| [random.u8(..), random.u8(..), random.u8(..), 0].into());
    let mut file = encoded(noise, ImageFormat::Png);
    file.resize(4_000_000, 0);
    let (media_type, scaled) = fitted(&file).unwrap();
    assert_eq!((&*media_type, scaled.dimensions()), ("image/jpeg", (800, 800)));
    assert_eq!(scaled.get_pixel(5, 5).0, [255; 4]);
}

#[test]
fn a_photo_taken_sideways_is_turned_upright() {
    let turn_clockwise = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new(&mut file);
    encoder.set_exif_metadata(turn_clockwise.to_vec()).unwrap();
    RgbImage::new(4000, 16).write_with_encoder(encoder).unwrap();
    assert_eq!(fitted(&file).unwrap().1.dimensions(), (8, 2000));
}

#[test]
fn what_cannot_be_read_within_bounds_is_left_alone() {
    let mut claims_gigabytes = encoded(RgbImage::new(8, 8), ImageFormat::Jpeg);
    let frame = claims_gigabytes.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    claims_gigabytes[frame + 5..frame + 9].fill(0x3F);
    for data in ["not base64!".into(), png(9000, 33), BASE64_STANDARD.encode(claims_gigabytes)] {
        assert_eq!(fit_image("image/png", &data), None);
    }
}
