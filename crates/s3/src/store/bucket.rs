//! The requests. None of them replaces an object, and each may be repeated after a lost reply.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use serde::{Deserialize, Serialize};

use super::client::{Client, Request};
use crate::aws::Settings;
use crate::error::{Error, Result, Trouble};
use crate::location::url_of;

/// The index of the last part that an upload may have. No data goes there.
const SPARE_PART: usize = 9_999;
/// A store may take a while to join parts: a second for each is generous.
const BYTES_PER_JOINED_PART: u64 = 64 << 10;

pub(crate) struct Bucket {
    client: Client,
    /// The start of an upload has failed, and so may have left one whose id nobody has.
    has_strays: AtomicBool,
}

/// An object, as a listing or a look shows it.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub(crate) key: String,
    pub(crate) bytes: u64,
    pub(crate) tag: Option<String>,
    /// When it was written, in seconds from 1970.
    pub(crate) time: i64,
}

/// A multipart upload that has been started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UploadId {
    #[serde(alias = "Key")]
    pub(crate) key: String,
    #[serde(alias = "UploadId")]
    pub(crate) id: String,
}

/// How a request to complete an upload ended.
#[derive(Debug)]
pub(crate) enum Completion {
    Done,
    /// An object has its name. That may be its own, if an earlier reply was lost.
    NameTaken,
    /// It was completed or aborted earlier.
    NoUpload,
    /// Another request for the same name was under way.
    Conflict(Error),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct UploadsPage {
    upload: Vec<UploadId>,
    is_truncated: bool,
    next_key_marker: String,
    next_upload_id_marker: String,
}

impl Bucket {
    /// It makes no request yet.
    pub(crate) fn new(settings: &Settings, name: &str, timeout: Duration) -> Result<Self> {
        Ok(Self { client: Client::new(settings, name, timeout)?, has_strays: false.into() })
    }

    pub(crate) fn url_of(&self, key: &str) -> String {
        url_of(&self.client.bucket, key)
    }

    pub(crate) fn host(&self) -> String {
        self.client.host()
    }

    /// Waits after an attempt that has failed, and says whether another may follow.
    pub(crate) async fn pause(&self, attempt: u32) -> bool {
        self.client.pause(attempt).await
    }

    /// Every object whose key starts so.
    pub(crate) async fn objects(&self, prefix: &str) -> Result<Vec<Listed>> {
        Ok(self.list(prefix, PaginatedListOptions::default()).await?.0)
    }

    /// The keys of the objects and the directories that start so, and have no further slash.
    pub(crate) async fn children(&self, prefix: &str) -> Result<Vec<String>> {
        let options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        let (objects, directories) = self.list(prefix, options).await?;
        Ok(objects.into_iter().map(|object| object.key).chain(directories).collect())
    }

    /// The first object whose key starts so.
    pub(crate) async fn first(&self, prefix: &str) -> Result<Option<Listed>> {
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        Ok(self.list(prefix, options).await?.0.into_iter().next())
    }

    async fn list(
        &self,
        prefix: &str,
        mut options: PaginatedListOptions,
    ) -> Result<(Vec<Listed>, Vec<String>)> {
        let (mut objects, mut directories) = (Vec::new(), Vec::new());
        loop {
            let call = || self.client.store.list_paginated(Some(prefix), options.clone());
            let page = self.client.retry(Request::to("list", prefix), call).await?;
            objects.extend(page.result.objects.into_iter().map(Listed::from));
            directories.extend(page.result.common_prefixes.into_iter().map(String::from));
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            let has_enough = options.max_keys.is_some_and(|enough| objects.len() >= enough);
            if options.page_token.is_none() || has_enough {
                return Ok((objects, directories));
            }
        }
    }

    /// The object with this key. A missing bucket has none either.
    pub(crate) async fn look(&self, key: &str) -> Result<Option<Listed>> {
        let path = self.client.path(key)?;
        match self.client.retry(Request::to("read", key), || self.client.store.head(&path)).await {
            Ok(found) => Ok(Some(found.into())),
            Err(error) if error.status() == Some(404) => Ok(None),
            // The reply has no body. A listing tells what is wrong, or that there is no such object.
            Err(error) if error.status().is_some() && !error.is_passing() => {
                let is_there = self.first(key).await?.is_some_and(|first| first.key == key);
                if is_there { Err(error) } else { Ok(None) }
            }
            Err(error) => Err(error),
        }
    }

    /// Reads part of an object, unless it has been removed or replaced.
    pub(crate) async fn read(&self, object: &Listed, range: Range<u64>) -> Result<Bytes> {
        let (path, length) = (self.client.path(&object.key)?, range.end - range.start);
        let options = GetOptions::new().with_range(Some(range)).with_if_match(object.tag.clone());
        let call =
            || async { self.client.store.get_opts(&path, options.clone()).await?.bytes().await };
        match self.client.retry(Request::to("read", &object.key).moving(length), call).await {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Err(error) if !error.is_absent() && error.status() != Some(412) => Err(error),
            _ => Err(Error::Disturbed(self.url_of(&object.key))),
        }
    }

    /// Makes an object. Gives `false` if there is one, which an earlier attempt may have made.
    pub(crate) async fn create(&self, key: &str, content: PutPayload) -> Result<bool> {
        let path = self.client.path(key)?;
        let request = Request::to("write", key).moving(content.content_length() as u64);
        let call = || self.client.store.put_opts(&path, content.clone(), PutMode::Create.into());
        match self.client.retry(request, call).await {
            Err(error) if error.status() == Some(412) => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<()> {
        let path = self.client.path(key)?;
        let call = || self.client.store.delete(&path);
        unless_absent(self.client.retry(Request::to("delete", key), call).await).map(drop)
    }

    pub(crate) async fn start_upload(&self, key: &str) -> Result<UploadId> {
        let path = self.client.path(key)?;
        let is_worth_it = |error: &Error| {
            self.has_strays.store(true, Relaxed);
            error.is_passing()
        };
        let call = || self.client.store.create_multipart(&path);
        let id = self.client.retry_if(Request::to("write", key), is_worth_it, call).await?;
        Ok(UploadId { key: key.to_owned(), id })
    }

    /// Whether the start of an upload has failed since this was last asked.
    pub(crate) fn may_have_left_strays(&self) -> bool {
        self.has_strays.swap(false, Relaxed)
    }

    /// Sends a part, counted from 0, and gives what stands for it in the completion.
    pub(crate) async fn send_part(
        &self,
        upload: &UploadId,
        index: usize,
        content: PutPayload,
    ) -> Result<String> {
        let path = self.client.path(&upload.key)?;
        let request = Request::to("write", &upload.key).moving(content.content_length() as u64);
        let call = || self.client.store.put_part(&path, &upload.id, index, content.clone());
        Ok(self.client.retry(request, call).await?.content_id)
    }

    /// Whether an upload has been neither completed nor aborted. To send it a spare part needs no
    /// permission beyond that to write, as to list its parts would.
    pub(crate) async fn is_open(&self, upload: &UploadId) -> Result<bool> {
        Ok(unless_absent(self.send_part(upload, SPARE_PART, vec![0].into()).await)?.is_some())
    }

    /// Makes an upload's object appear, on condition that its name is free.
    pub(crate) async fn complete(&self, upload: &UploadId, parts: &[String]) -> Result<Completion> {
        let path = self.client.path(&upload.key)?;
        let work = parts.len() as u64 * BYTES_PER_JOINED_PART;
        let call = || {
            let parts = parts.iter().map(|part| PartId { content_id: part.clone() });
            self.client.store.complete_multipart(&path, &upload.id, parts.collect())
        };
        let is_worth_it =
            |error: &Error| error.is_passing() && !error.is_absent() && error.status() != Some(409);
        let request = Request::to("write", &upload.key).moving(work);
        match self.client.retry_if(request, is_worth_it, call).await {
            Ok(_) => Ok(Completion::Done),
            Err(error) if error.is_absent() => Ok(Completion::NoUpload),
            Err(error) if error.status() == Some(412) => Ok(Completion::NameTaken),
            Err(error) if error.is_of_spoilt_upload() => Ok(Completion::Conflict(error)),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn abort(&self, upload: &UploadId) -> Result<()> {
        let path = self.client.path(&upload.key)?;
        let call = || self.client.store.abort_multipart(&path, &upload.id);
        let request = Request::to("abort an upload of", &upload.key);
        unless_absent(self.client.retry(request, call).await).map(drop)
    }

    /// The open uploads whose keys start so. MinIO gives only those of just that key.
    pub(crate) async fn uploads(&self, prefix: &str) -> Result<Vec<UploadId>> {
        let request = Request::to("list the uploads of", prefix);
        let (mut uploads, mut page) = (Vec::new(), UploadsPage::default());
        loop {
            let mut pairs = vec![("uploads", ""), ("prefix", prefix)];
            if page.is_truncated {
                pairs.push(("key-marker", &page.next_key_marker));
                pairs.push(("upload-id-marker", &page.next_upload_id_marker));
            }
            let reply = self.client.retry(request, || self.client.query(&pairs)).await?;
            page = quick_xml::de::from_reader(&reply[..])
                .map_err(|_| self.client.failure(request, Trouble::Malformed))?;
            let is_last = !page.is_truncated || page.upload.is_empty();
            uploads.extend(page.upload.drain(..).filter(|it| it.key.starts_with(prefix)));
            if is_last {
                return Ok(uploads);
            }
        }
    }
}

impl From<object_store::ObjectMeta> for Listed {
    fn from(object: object_store::ObjectMeta) -> Self {
        let time = object.last_modified.timestamp();
        Self { key: object.location.into(), bytes: object.size, tag: object.e_tag, time }
    }
}

fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_absent() => Ok(None),
        result => result.map(Some),
    }
}
