//! Which images a request can carry. History is sent again and again, so one that a provider rejects would fail every
//! later request too.

mod fit;
mod room;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;

pub use self::fit::fit_image;
pub(super) use self::room::ShownImages;

const MAX_SIDE: usize = 8000;
/// The longest side of an image that any request can carry, however many others it holds.
const MAX_SMALL_SIDE: usize = 2000;

/// What a provider takes. Bytes are those of base64.
#[derive(Clone, Copy)]
pub(super) struct ImageLimits {
    pub bytes_each: usize,
    pub bytes_in_all: usize,
    pub count: usize,
}

impl ImageLimits {
    /// Anthropic's. A request holds 32 MB, of which some is left for text.
    pub fn for_window(context_window: u64) -> Self {
        let count = if context_window > 200_000 { 600 } else { 100 };
        Self { bytes_each: 10_000_000, bytes_in_all: 24_000_000, count }
    }
}

/// An image that a request can carry.
#[derive(Clone)]
pub(super) struct Image {
    /// The type that it really has, whatever it was labelled.
    pub media_type: &'static str,
    pub base64: Arc<str>,
    longest_side: usize,
}

impl Image {
    /// The error tells the model why it is not shown the image.
    pub fn check(base64: &str, limits: ImageLimits) -> Result<Self, String> {
        if base64.len() > limits.bytes_each {
            return Err(format!("it is over {} MB", limits.bytes_each / 1_000_000));
        }
        let file = BASE64_STANDARD.decode(base64).map_err(|_| "it is not valid base64")?;
        let media_type = match imagesize::image_type(&file) {
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Gif) => "image/gif",
            Ok(ImageType::Webp) => "image/webp",
            _ => return Err("it is not a JPEG, PNG, GIF or WebP".into()),
        };
        let longest_side = longest_side(&file).ok_or("it is damaged")?;
        if longest_side > MAX_SIDE {
            return Err(format!("it is over {MAX_SIDE} pixels a side"));
        }
        Ok(Self { media_type, base64: base64.into(), longest_side })
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// Reads only the file's header.
fn longest_side(file: &[u8]) -> Option<usize> {
    let size = imagesize::blob_size(file).ok()?;
    (size.width > 0 && size.height > 0).then(|| size.width.max(size.height))
}
