//! From what users write to places.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use storage::Place;

use crate::SiteConfig;
use crate::hdfs::Hdfs;
use crate::s3::Bucket;

/// The working directory and the variables that a job runs with, and its connections. Cheap to clone.
#[derive(Clone)]
pub struct Access(Arc<Shared>);

struct Shared {
    directory: PathBuf,
    variables: BTreeMap<String, String>,
    clusters: Connections<Hdfs>,
    buckets: Connections<Bucket>,
}

impl Access {
    pub fn new(directory: PathBuf, variables: BTreeMap<String, String>) -> Self {
        Self(Arc::new(Shared { directory, variables, clusters: Connections::new(), buckets: Connections::new() }))
    }

    /// None if it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.variables.keys().filter_map(|name| Some((name.as_str(), self.variable(name)?)))
    }

    /// A local path, resolved against the working directory.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.directory.join(path)
    }

    /// The name that Hadoop and HBase know us by: `HADOOP_USER_NAME`, or else the login name.
    pub fn user(&self) -> Result<String> {
        match self.variable("HADOOP_USER_NAME") {
            Some(user) => Ok(user.into()),
            None => whoami::username().ok().context("this user has no name: set HADOOP_USER_NAME"),
        }
    }

    /// A local path, or a `file:`, `hdfs:`, `s3:` or `s3a:` URL. As in Hadoop, a URL has no percent escapes.
    ///
    /// The first place on a server connects to it, and fails within seconds if that server cannot be used.
    pub fn place(&self, location: &str) -> Result<Place> {
        ensure!(!location.is_empty(), "a path is empty");
        let Some(Url { scheme, authority, path }) = Url::parse(location) else {
            return Ok(Place::local(&self.path(location)));
        };
        // A secret key may hold a slash, which ends the authority before its `@`.
        let has_key = authority.contains('@') || scheme.starts_with("s3") && authority.contains(':');
        ensure!(!has_key, "a {scheme}:// URL takes no user or key: set them, and any endpoint, in the environment");
        match scheme.as_str() {
            "file" => {
                ensure!(matches!(authority, "" | "localhost"), "{location} names a host: write file:///PATH");
                Ok(Place::local(&Path::new("/").join(path)))
            }
            "hdfs" => Ok(Place::new(self.cluster(authority)?, &without_dots(path))),
            "s3" | "s3a" => {
                ensure!(!authority.is_empty(), "{location} names no bucket: write {scheme}://BUCKET/PATH");
                // Keys may hold them, but the client would read another key.
                ensure!(!path.contains("//"), "{location} has a doubled slash, which is not supported");
                let path = without_dots(path);
                let address = format!("{scheme}://{authority}");
                let bucket = self.0.buckets.get(&address, || Bucket::connect(self, &address, authority, &path))?;
                Ok(Place::new(bucket, &path))
            }
            _ => bail!("{location}: files can be local, or on hdfs:// or s3://, but not on {scheme}://"),
        }
    }

    /// `core-site.xml` and `hdfs-site.xml` of the first folder that the variables name. Empty if they name none.
    pub fn hadoop_config(&self) -> Result<SiteConfig> {
        let mut config = SiteConfig::default();
        let folders = [("HADOOP_CONF_DIR", ""), ("HADOOP_HOME", "etc/hadoop"), ("HBASE_CONF_DIR", "")];
        let named = folders.iter().find_map(|&(name, within)| Some((name, self.path(self.variable(name)?), within)));
        if let Some((name, folder, within)) = named {
            ensure!(folder.is_dir(), "{name} is {}, which is not a folder", folder.display());
            let files = ["core-site.xml", "hdfs-site.xml"].map(|file| folder.join(within).join(file));
            for file in files.iter().filter(|file| file.exists()) {
                config.add(file)?;
            }
        }
        Ok(config)
    }

    fn cluster(&self, authority: &str) -> Result<Arc<Hdfs>> {
        if !authority.is_empty() {
            return self.0.clusters.get(authority, || Hdfs::connect(self, authority));
        }
        let default = self.hadoop_config()?.get("fs.defaultFS").unwrap_or_default();
        match Url::parse(&default) {
            Some(url) if url.scheme == "hdfs" && !url.authority.is_empty() => self.cluster(url.authority),
            _ => bail!(
                "hdfs:/// needs an hdfs:// URL as fs.defaultFS in core-site.xml: \
                 set HADOOP_CONF_DIR to its folder, or write hdfs://HOST:PORT/PATH"
            ),
        }
    }
}

struct Url<'a> {
    scheme: String,
    authority: &'a str,
    path: &'a str,
}

impl<'a> Url<'a> {
    /// None for a plain path.
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        if scheme.is_empty() || !scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '+') {
            return None;
        }
        let scheme = scheme.to_ascii_lowercase();
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            // Hadoop prints URLs without a host this way.
            None if rest.starts_with('/') && matches!(scheme.as_str(), "file" | "hdfs") => ("", rest),
            None => return None,
        };
        Some(Self { scheme, authority, path })
    }
}

/// Servers refuse `.` and `..`, and have no links that would give them another meaning.
fn without_dots(path: &str) -> PathBuf {
    let mut plain = PathBuf::from("/");
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            _ => {}
        }
    }
    plain
}

/// One connection for each address.
struct Connections<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> Connections<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, address: &str, connect: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(address) {
            known.insert(address.into(), Arc::new(connect()?));
        }
        Ok(known[address].clone())
    }
}
