//! Scales down an image that is too large for a request.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Pixel, Rgb, RgbImage, Rgba};
use image::{GenericImageView, ImageResult};
use parking_lot::Mutex;

use super::{MAX_SMALL_SIDE, longest_side};

/// The lowest limit of any provider's, in bytes of base64.
const MAX_BYTES: usize = 5_000_000;
/// A scaled image is sent again with every request, so it is kept well below the limit.
const MAX_SCALED_FILE_BYTES: usize = 1_500_000;
/// Holds a photo of 64 megapixels. A small file can claim far more.
const MAX_DECODED_BYTES: u64 = 200 << 20;
const JPEG_QUALITY: u8 = 85;

/// Held while an image is decoded, so that many at once take no more memory than one.
static DECODING: Mutex<()> = Mutex::new(());

/// Scales down an image that is over 2,000 pixels a side or over 5 MB as base64, so that every provider takes it.
/// Returns the new media type and base64. Of an animation, the first frame is kept.
///
/// `None` means that the image is to stay as it is: either it fits, or it cannot be read within 200 MB. A request
/// holds a note in the place of an image that it cannot carry.
///
/// This blocks, for seconds if the image is large, so call it where blocking is allowed.
pub fn fit_image(media_type: &str, base64: &str) -> Option<(String, String)> {
    let file = BASE64_STANDARD.decode(base64).ok()?;
    if longest_side(&file)? <= MAX_SMALL_SIDE && base64.len() <= MAX_BYTES {
        return None;
    }
    match scale(&file) {
        Ok((format, scaled)) => Some((format.to_mime_type().into(), BASE64_STANDARD.encode(scaled))),
        Err(error) => {
            tracing::warn!(media_type, %error, "a large image could not be scaled down");
            None
        }
    }
}

fn scale(file: &[u8]) -> ImageResult<(ImageFormat, Vec<u8>)> {
    let _one_at_a_time = DECODING.lock();
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    let is_photo = reader.format() == Some(ImageFormat::Jpeg);
    let mut image = decode_small(reader)?;
    let mut scaled = Vec::new();
    // PNG keeps the text in a screenshot sharp.
    if !is_photo {
        image.write_with_encoder(PngEncoder::new(&mut scaled))?;
        if scaled.len() <= MAX_SCALED_FILE_BYTES {
            return Ok((ImageFormat::Png, scaled));
        }
    }
    loop {
        scaled.clear();
        on_white(&image).write_with_encoder(JpegEncoder::new_with_quality(&mut scaled, JPEG_QUALITY))?;
        if scaled.len() <= MAX_SCALED_FILE_BYTES {
            return Ok((ImageFormat::Jpeg, scaled));
        }
        let side = image.width().max(image.height()) * 3 / 4;
        image = image.thumbnail(side, side);
    }
}

/// The image, the right way up and no larger than a request takes.
fn decode_small(mut reader: ImageReader<Cursor<&[u8]>>) -> ImageResult<DynamicImage> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    let side = MAX_SMALL_SIDE as u32;
    if image.width().max(image.height()) > side {
        image = image.thumbnail(side, side);
    }
    image.apply_orientation(orientation);
    Ok(image)
}

/// JPEG has no transparency, and dropping it would leave dark lines on black.
fn on_white(image: &DynamicImage) -> RgbImage {
    RgbImage::from_fn(image.width(), image.height(), |x, y| -> Rgb<u8> {
        let mut pixel = Rgba([u8::MAX; 4]);
        pixel.blend(&image.get_pixel(x, y));
        pixel.to_rgb()
    })
}
