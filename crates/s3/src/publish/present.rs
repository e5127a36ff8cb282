//! The names of a batch, and the objects that have them already.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tjnl_extractor::{BatchWriter, Manifest, Progress, Target};
use tjnl_model::encode::Shape;

use super::for_all;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::store::{Bucket, Listed, sha256_of};

const MANIFEST_SUFFIX: &str = ".manifest.json";
/// No manifest of ours is this long, and some other object in its place may be of any size.
const MAX_MANIFEST_BYTES: u64 = 256 << 20;

/// Where a batch goes.
pub(super) struct Names {
    pub(super) path: PathBuf,
    /// The directory that it is in.
    pub(super) dir: PathBuf,
    pub(super) location: Location,
    pub(super) manifest: String,
    pub(super) shape: Shape,
    /// In a watched directory, what the keys of a batch with its number start with, in any format.
    pub(super) stem: Option<String>,
}

/// What is under a name, compared with what should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    Same,
    Other,
    Nothing,
}

impl Names {
    pub(super) fn new(
        target: &Target,
        progress: &Progress<'_>,
        writer: &BatchWriter,
    ) -> Result<Self> {
        let (path, stem) = match target {
            Target::Dir(dir) => {
                // One slash at the end may be typed, and more would make an empty name.
                let dir = Path::new(dir.to_str().unwrap_or_default().trim_end_matches('/'));
                let stem = Location::parse(&progress.next_path(dir, ""))?.key;
                (progress.next_path(dir, writer.extension()), Some(stem))
            }
            Target::File(file) => (file.clone(), None),
            _ => return Err(Error::NotBegun),
        };
        let (location, shape) = (Location::parse(&path)?, writer.shape());
        let bad = |why| Err(Error::Settings(format!("{path:?} cannot be an output: {why}")));
        if location.key.is_empty() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return bad("it names a directory");
        }
        if location.key.ends_with(MANIFEST_SUFFIX) {
            return bad("another batch's manifest could have that name; give it another");
        }
        let manifest = Location::parse(&Manifest::path_for(&path, shape))?.key;
        let dir = path.parent().unwrap_or(&path).to_owned();
        Ok(Self { path, dir, location, manifest, shape, stem })
    }

    /// The key of a file, by the name that its encoder gives it.
    pub(super) fn key_of(&self, part: &str) -> String {
        match self.shape {
            Shape::File => self.location.key.clone(),
            Shape::Directory => format!("{}/{part}", self.location.key),
        }
    }

    /// The stem, and that of the batch before.
    pub(super) fn stems(&self, batch: u64) -> Vec<String> {
        let start = self.stem.as_ref().and_then(|it| it.strip_suffix(&format!("{batch:010}.")));
        start
            .iter()
            .flat_map(|start| [batch, batch - 1].map(|n| format!("{start}{n:010}.")))
            .collect()
    }

    /// The objects in the batch's place, by key. Those of its number in another format count too,
    /// unless the batch is being made again: a reader would get their rows twice.
    pub(super) async fn occupants(
        &self,
        bucket: &Bucket,
        is_again: bool,
    ) -> Result<BTreeMap<String, Listed>> {
        let (own, stem) = (&self.location.key, self.stem.as_ref().filter(|_| !is_again));
        let is_in_the_way = |object: &Listed| {
            let rest = object.key.strip_prefix(own).unwrap_or(".");
            stem.is_some() || ["", MANIFEST_SUFFIX].contains(&rest) || rest.starts_with('/')
        };
        let objects = bucket.objects(stem.unwrap_or(own)).await?.into_iter().filter(is_in_the_way);
        Ok(objects.map(|object| (object.key.clone(), object)).collect())
    }

    /// The key of an occupant that is no file of the batch with this manifest, if there is one.
    pub(super) async fn first_stranger(
        &self,
        bucket: &Bucket,
        occupants: &BTreeMap<String, Listed>,
        manifest: &Manifest,
    ) -> Result<Option<String>> {
        let files: BTreeMap<_, _> =
            manifest.files.iter().map(|file| (self.key_of(&file.name), file)).collect();
        let strangers = for_all(occupants.values(), async |object| {
            let is_ours = match files.get(&object.key) {
                Some(file) => is_same(bucket, object, file.bytes, &file.sha256).await?,
                None if object.key == self.manifest => describes(bucket, object, manifest).await?,
                None => false,
            };
            Ok((!is_ours).then(|| object.key.clone()))
        });
        Ok(strangers.await?.into_iter().flatten().min())
    }
}

/// Compares the object under a key with a file of this size and checksum.
pub(super) async fn compare(bucket: &Bucket, key: &str, bytes: u64, sha256: &str) -> Result<Found> {
    let Some(object) = bucket.look(key).await? else { return Ok(Found::Nothing) };
    match is_same(bucket, &object, bytes, sha256).await {
        Ok(is_same) => Ok(if is_same { Found::Same } else { Found::Other }),
        // A watcher may have taken it while it was being read.
        Err(Error::Disturbed(_)) if bucket.look(key).await?.is_none() => Ok(Found::Nothing),
        Err(error) => Err(error),
    }
}

async fn is_same(bucket: &Bucket, object: &Listed, bytes: u64, sha256: &str) -> Result<bool> {
    Ok(object.bytes == bytes && sha256_of(bucket, object).await? == sha256)
}

/// Whether an object is a manifest of the same batch. Another release may have worded it otherwise.
async fn describes(bucket: &Bucket, object: &Listed, ours: &Manifest) -> Result<bool> {
    if !(1..=MAX_MANIFEST_BYTES).contains(&object.bytes) {
        return Ok(false);
    }
    let json = bucket.read(object, 0..object.bytes).await?;
    Ok(Manifest::parse(Path::new(&object.key), &json).is_ok_and(|found| {
        (&found.queue_id, found.summary.batch, &found.sha256)
            == (&ours.queue_id, ours.summary.batch, &ours.sha256)
    }))
}
