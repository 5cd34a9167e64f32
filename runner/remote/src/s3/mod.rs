//! Files on S3, and on servers that speak its protocol. A folder is the common prefix of some objects.

mod connect;
mod download;
mod errors;
mod upload;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use storage::{Kind, NewFile, ReadAt, Status, Storage};

use self::download::Download;
use self::errors::explain;
use self::upload::Upload;
use crate::wait;

const FOLDER: Status = Status { is_folder: true, size: 0, modified: UNIX_EPOCH };

pub(crate) struct Bucket {
    store: AmazonS3,
    address: String,
    /// The server copies objects up to this size by itself.
    pub(crate) largest_copy: u64,
}

impl Bucket {
    fn head(&self, key: &Key) -> Result<Option<ObjectMeta>> {
        match wait(self.store.head(key)) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            outcome => outcome.map(Some).map_err(explain),
        }
    }

    fn ensure_absent(&self, key: &Key) -> Result<()> {
        ensure!(self.head(key)?.is_none(), io::Error::new(ErrorKind::AlreadyExists, "it already exists"));
        Ok(())
    }
}

impl Storage for Bucket {
    fn kind(&self) -> Kind {
        Kind::Objects
    }

    fn address(&self) -> &str {
        &self.address
    }

    fn stat(&self, path: &Path) -> Result<Option<Status>> {
        let key = key(path)?;
        if key.is_root() {
            return Ok(Some(FOLDER));
        }
        let object = self.head(&key)?.map(|object| status(&object));
        // Some tools mark a folder with an empty object of the same name.
        if object.is_none_or(|object| object.size == 0) && call(holds_objects(&self.store, &key))? {
            return Ok(Some(FOLDER));
        }
        Ok(object)
    }

    fn list(&self, folder: &Path) -> Result<Vec<(OsString, Status)>> {
        let folder = key(folder)?;
        let listing = call(self.store.list_with_delimiter(Some(&folder)))?;
        let name = |key: &Key| OsString::from(key.filename().unwrap_or_default());
        // Others mark it with an empty object named `FOLDER/`.
        let files = listing.objects.iter().filter(|object| object.location != folder);
        let mut found: BTreeMap<_, _> = files.map(|object| (name(&object.location), status(object))).collect();
        for prefix in &listing.common_prefixes {
            let file = found.insert(name(prefix), FOLDER);
            ensure!(file.is_none_or(|file| file.size == 0), "{prefix} is both a file and a folder: rename one");
        }
        Ok(found.into_iter().collect())
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn ReadAt>> {
        let object = call(self.store.head(&key(path)?))?;
        Ok(Arc::new(Download::new(self.store.clone(), object, format!("{}{}", self.address, path.display()))))
    }

    fn create(&self, path: &Path) -> Result<Box<dyn NewFile>> {
        let key = key(path)?;
        self.ensure_absent(&key)?;
        Ok(Box::new(Upload::new(self.store.clone(), key)))
    }

    fn rewrite(&self, path: &Path, content: &[u8]) -> Result<()> {
        call(self.store.put(&key(path)?, content.to_vec().into())).map(drop)
    }

    fn create_folder(&self, _path: &Path, _mode: u32) -> Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let source = self.open(from)?;
        if source.size() > self.largest_copy {
            copy_through(&*source, self.create(to)?)?;
        } else {
            self.ensure_absent(&key(to)?)?;
            call(self.store.copy(&key(from)?, &key(to)?))?;
        }
        call(self.store.delete(&key(from)?))
    }

    fn remove_all(&self, path: &Path) -> Result<()> {
        let key = key(path)?;
        if self.stat(path)?.is_some_and(|found| !found.is_folder) {
            return call(self.store.delete(&key));
        }
        let keys = self.store.list(Some(&key)).map_ok(|object| object.location).boxed();
        call(self.store.delete_stream(keys).try_for_each(async |_| Ok(())))
    }

    fn sync(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    fn set_mode(&self, _path: &Path, _mode: u32) -> Result<()> {
        Ok(())
    }
}

fn copy_through(source: &dyn ReadAt, mut target: Box<dyn NewFile>) -> Result<()> {
    let mut piece = vec![0; source.read_ahead()];
    for offset in (0..source.size()).step_by(piece.len()) {
        piece.truncate((source.size() - offset) as usize);
        source.read_at(offset, &mut piece)?;
        target.write_all(&piece)?;
    }
    target.finish()
}

async fn holds_objects(store: &AmazonS3, folder: &Key) -> object_store::Result<bool> {
    let prefix = (!folder.is_root()).then(|| format!("{folder}/"));
    let mut page_token = None;
    loop {
        let options = PaginatedListOptions { max_keys: Some(1), page_token, ..Default::default() };
        let page = store.list_paginated(prefix.as_deref(), options).await?;
        // A page can be empty and yet not the last.
        if !page.result.objects.is_empty() || page.page_token.is_none() {
            return Ok(!page.result.objects.is_empty());
        }
        page_token = page.page_token;
    }
}

fn key(path: &Path) -> Result<Key> {
    Ok(Key::parse(path.to_str().context("names on S3 must be UTF-8")?)?)
}

fn status(object: &ObjectMeta) -> Status {
    Status { is_folder: false, size: object.size, modified: object.last_modified.into() }
}

fn call<T>(request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    wait(request).map_err(explain)
}
