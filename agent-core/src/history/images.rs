//! Scales down images that a provider would refuse, before they enter history.

use crate::types::Part;

/// It works on another thread, since scaling can take seconds.
#[cfg(feature = "providers")]
pub(crate) async fn fit_images(mut parts: Vec<Part>) -> Vec<Part> {
    for part in &mut parts {
        let Part::Image { media_type, data } = part else { continue };
        let image = (media_type.clone(), data.clone());
        if let Ok(Some(fitted)) =
            tokio::task::spawn_blocking(move || crate::provider::fit_image(&image.0, &image.1)).await
        {
            (*media_type, *data) = fitted;
        }
    }
    parts
}

/// The limits are those of this crate's providers, so without them there is nothing to do.
#[cfg(not(feature = "providers"))]
pub(crate) async fn fit_images(parts: Vec<Part>) -> Vec<Part> {
    parts
}
