//! The inputs that some paths name, in a stable order, and the service that each name suggests.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use jiff::Timestamp;
use rayon::prelude::*;
use tempfile::TempPath;

use super::content::{Content, Pinned};
use super::decode::{self, Source};
use super::{Assumption, Cause, ReadError, neighbours, structured};
use crate::cache::Cache;
use crate::time::Calendar;
use cairn_core::catalog::Fingerprint;

/// How much of each end of a file shows the times that it covers.
const END_BYTES: u64 = 16 << 10;

/// Parts of a name that say what a file holds or how, and not who wrote it.
const GENERIC: &[&str] = &[
    "access",
    "all",
    "app",
    "application",
    "binpb",
    "catalina",
    "combined",
    "console",
    "csv",
    "current",
    "debug",
    "default",
    "development",
    "err",
    "error",
    "errors",
    "gz",
    "info",
    "json",
    "jsonl",
    "log",
    "logs",
    "main",
    "ndjson",
    "out",
    "output",
    "pb",
    "previous",
    "production",
    "server",
    "service",
    "stderr",
    "stdout",
    "tmp",
    "tsv",
    "txt",
    "var",
    "zst",
    "zstd",
];

/// A file, a stream or bytes in memory.
#[derive(Debug, Clone)]
pub struct Input {
    /// The path as the operator would type it.
    pub name: String,
    /// Who wrote the records that do not say so themselves.
    pub service: String,
    /// The pod and the namespace that the path names, or empty.
    pub instance: String,
    pub namespace: String,
    /// Its number in pointers, from 0, where that is not its position among the inputs.
    pub(crate) number: Option<u32>,
    /// What the files read with it supplied for its times.
    pub assumptions: Vec<Assumption>,
    calendar: Option<Calendar>,
    origin: Origin,
    content: Option<Arc<Content>>,
}

#[derive(Debug, Clone)]
enum Origin {
    File(PathBuf),
    Stdin,
    /// What a stream held.
    Copy(Arc<TempPath>),
    Memory(Arc<[u8]>),
}

/// Whether `path` is `-`, which names standard input.
pub fn is_stdin(path: impl AsRef<Path>) -> bool {
    path.as_ref().as_os_str() == "-"
}

/// The inputs in files, folders and `-`, and the paths that gave none. Within a folder they come
/// by name, and rotated files come oldest first.
pub fn inputs(paths: &[PathBuf]) -> (Vec<Input>, Vec<ReadError>) {
    let (mut inputs, mut errors, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for root in paths {
        if is_stdin(root) {
            inputs.push(Input::new("-", "stdin", Origin::Stdin));
            continue;
        }
        let files = files(root, &mut errors);
        let is_one_service = files.iter().all(|path| is_anonymous(path));
        for path in files {
            // A node's logs are reachable by two paths, one of them a link.
            if seen.insert(fs::canonicalize(&path).unwrap_or_else(|_| path.clone())) {
                inputs.push(Input::file(path, root, is_one_service));
            }
        }
    }
    neighbours::complete_times(&mut inputs);
    (inputs, errors)
}

/// Fingerprints each file. From here on it reads as it is now, whatever is appended to it.
pub fn pin(inputs: &mut [Input], cache: &Cache) {
    inputs.par_iter_mut().for_each(|input| input.pin(cache));
}

/// The files in some paths, each with its size and time. It reads none of them.
pub fn listing(paths: &[PathBuf]) -> Vec<(PathBuf, u64, SystemTime)> {
    let describe = |path: PathBuf| {
        let file = fs::metadata(&path).ok()?;
        Some((path, file.len(), file.modified().ok()?))
    };
    paths.iter().flat_map(|root| files(root, &mut Vec::new())).filter_map(describe).collect()
}

fn files(root: &Path, errors: &mut Vec<ReadError>) -> Vec<PathBuf> {
    let name = root.display().to_string();
    match fs::metadata(root) {
        Ok(metadata) if metadata.is_dir() => {}
        Ok(_) => return vec![root.to_owned()],
        Err(error) => {
            errors.push(ReadError::new(&name, error.into()));
            return Vec::new();
        }
    }
    let (mut files, known) = (Vec::new(), errors.len());
    let mut walk = ignore::WalkBuilder::new(root);
    for entry in walk.standard_filters(false).hidden(true).follow_links(true).build() {
        match entry {
            // A pipe that nobody named would block for ever.
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => errors.push(ReadError::new(&name, Cause::Io(io::Error::other(error)))),
        }
    }
    if files.is_empty() && errors.len() == known {
        errors.push(ReadError::new(&name, Cause::EmptyFolder));
    }
    files.sort_by_cached_key(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (stem, rotation) = (stem(&name).to_owned(), rotation(&name));
        (path.parent().map(Path::to_owned), stem, rotation, name.into_owned())
    });
    files
}

/// Sorts `app.log-20240101` before `app.log.2`, that before `app.log.1`, and that before `app.log`.
fn rotation(name: &str) -> Reverse<u32> {
    let suffix = &name[stem(name).len()..];
    match suffix.split('.').find_map(|part| part.parse::<u32>().ok().filter(|_| part.len() <= 3)) {
        Some(age) => Reverse(1 + age),
        None if suffix.contains(|c: char| c.is_ascii_digit()) => Reverse(u32::MAX),
        None => Reverse(0),
    }
}

/// A file's name without its endings and the marks of rotation.
fn stem(name: &str) -> &str {
    let mut stem = name;
    loop {
        let Some((rest, last)) = stem.rsplit_once(['.', '-', '_']) else { return stem };
        let number =
            !last.is_empty() && last.bytes().all(|b| b.is_ascii_digit() || b == b':' || b == b'T');
        let dotted = stem[rest.len()..].starts_with('.');
        let dated = number && (last.len() >= 4 || rest.ends_with(|c: char| c.is_ascii_digit()));
        let ending =
            is_generic(last) && (dotted || matches!(last, "access" | "error" | "log" | "logs"));
        if rest.is_empty() || !(dated || ending || (number && dotted)) {
            return stem;
        }
        stem = rest;
    }
}

fn is_generic(name: &str) -> bool {
    GENERIC.iter().any(|word| name.eq_ignore_ascii_case(word))
}

/// Whether a file's name says nothing of who wrote it: `error.log`, `0.log`.
fn is_anonymous(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_generic(stem(&name)) || stem(&name).bytes().all(|byte| byte.is_ascii_digit())
}

/// The nearest folder that names a service: `nginx` for `nginx/logs/error.log`. The folder that
/// the operator named is the incident's, unless it holds nothing but anonymous files.
fn service_folder<'p>(path: &'p Path, root: &Path, is_one_service: bool) -> Option<&'p str> {
    let root = if path == root { path.parent()? } else { root };
    let folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
    let names = folders.filter(|folder| is_one_service || *folder != root);
    let name =
        names.filter_map(|folder| folder.file_name()?.to_str()).find(|name| !is_generic(name));
    name.filter(|name| !name.starts_with('.'))
}

/// The pod and its namespace in `pods/<namespace>_<pod>_<uid>/<container>/0.log`, or in
/// `containers/<pod>_<namespace>_<container>-<id>.log`.
fn pod(path: &Path) -> Option<(&str, &str)> {
    let name = path.file_stem()?.to_str()?;
    if name.rsplit_once('-').is_some_and(|(_, id)| id.len() == 64) {
        let mut parts = name.split('_');
        return parts.next().zip(parts.next());
    }
    let folder = path.parent()?.parent()?.file_name()?.to_str()?;
    match folder.split('_').collect::<Vec<_>>()[..] {
        [namespace, pod, uid] if uid.len() >= 32 => Some((pod, namespace)),
        _ => None,
    }
}

impl Input {
    fn new(name: &str, service: &str, origin: Origin) -> Self {
        let (name, service) = (name.to_owned(), service.to_owned());
        let (instance, namespace, number, assumptions, calendar) = Default::default();
        let content = None;
        Self { name, service, instance, namespace, number, assumptions, calendar, origin, content }
    }

    pub fn memory(name: &str, bytes: Arc<[u8]>) -> Self {
        Self::new(name, name, Origin::Memory(bytes))
    }

    fn file(path: PathBuf, root: &Path, is_one_service: bool) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let folder = service_folder(&path, root, is_one_service).filter(|_| is_anonymous(&path));
        let (writer, namespace) = pod(&path).unwrap_or((folder.unwrap_or(stem(&name)), ""));
        let service = structured::workload(writer);
        let instance = if service == writer { "" } else { writer }.to_owned();
        Self {
            instance,
            namespace: namespace.to_owned(),
            ..Self::new(&path.display().to_string(), service, Origin::File(path.clone()))
        }
    }

    /// Copies a stream to a temporary file, so that it can be read more than once.
    pub fn keep(&mut self) -> Result<(), ReadError> {
        if self.size().is_some() {
            return Ok(());
        }
        let copy = || {
            let mut copy = tempfile::NamedTempFile::new()?;
            io::copy(&mut self.open()?, &mut copy)?;
            Ok(Origin::Copy(Arc::new(copy.into_temp_path())))
        };
        self.origin =
            copy().map_err(|error: io::Error| ReadError::new(&self.name, error.into()))?;
        Ok(())
    }

    fn pin(&mut self, cache: &Cache) {
        let file = self.file_path().filter(|path| path.is_file());
        // A file that cannot be read becomes a gap when it is indexed.
        if let Some(Ok(content)) = file.map(|path| Content::of(path, cache)) {
            (self.calendar, self.content) = (Some(self.calendar()), Some(Arc::new(content)));
        }
    }

    pub(crate) fn content(&self) -> Option<&Content> {
        self.content.as_deref()
    }

    /// Of a file that was pinned, unless a read has since found it shorter.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        self.content().filter(|content| !content.was_cut()).map(Content::whole)
    }

    /// Whether it is a pinned file that starts with what had this fingerprint.
    pub fn starts_with(&self, earlier: Fingerprint) -> bool {
        let file = self.content().zip(self.file_path());
        file.is_some_and(|(content, path)| content.starts_with(path, earlier))
    }

    /// All that decides what is read from it. A stream has none.
    pub(crate) fn identity(&self) -> Option<impl serde::Serialize + use<'_>> {
        let content = self.content().map(|content| (content.start, content.whole()));
        let calendar = self.calendar();
        let times =
            (calendar.written.0, calendar.day_and_zone(), format!("{:?}", self.assumptions));
        let names = (&self.name, &self.service, &self.instance, &self.namespace);
        let is_unreadable_file = || self.file_path().is_some_and(Path::is_file);
        (content.is_some() || is_unreadable_file()).then_some((content, times, names, self.number))
    }

    /// Reads `bytes` in place of what the file holds, under the file's name.
    pub fn replace_content(&mut self, bytes: Arc<[u8]>) {
        self.origin = Origin::Memory(bytes);
    }

    /// Its stored size, which a stream does not have.
    pub fn size(&self) -> Option<u64> {
        match &self.origin {
            Origin::Memory(bytes) => Some(bytes.len() as u64),
            _ => {
                fs::metadata(self.path()?).ok().filter(fs::Metadata::is_file).map(|file| file.len())
            }
        }
    }

    /// The path of a file, and nothing for the copy of a stream.
    pub(crate) fn file_path(&self) -> Option<&Path> {
        if let Origin::File(path) = &self.origin { Some(path) } else { None }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Copy(path) => Some(path),
            Origin::Stdin | Origin::Memory(_) => None,
        }
    }

    pub(super) fn open(&self) -> io::Result<Source<'static>> {
        Ok(match (&self.origin, self.path()) {
            (_, Some(path)) => match (File::open(path)?, self.content.clone()) {
                (file, Some(content)) => Box::new(Pinned::new(file, content, 0)?),
                (file, None) => Box::new(file),
            },
            (Origin::Memory(bytes), _) => Box::new(Cursor::new(bytes.clone())),
            _ => Box::new(io::stdin()),
        })
    }

    /// The text of a pinned file from `offset` on, if one can seek in it.
    pub fn text_from(&self, offset: u64) -> Option<impl Read + Send + use<>> {
        let content = self.content.clone()?;
        Pinned::new(self.plain_file().ok()??, content, offset).ok()
    }

    /// The file, if one can seek in it to a record's offset.
    pub(super) fn plain_file(&self) -> io::Result<Option<File>> {
        let Some(path) = self.path() else { return Ok(None) };
        let mut file = File::open(path)?;
        Ok(decode::is_verbatim(&decode::magic(&mut file)?).then_some(file))
    }

    /// The first and last lines of a file, as an input of their own. A packed file has only the first.
    pub(super) fn ends(&self, calendar: Calendar) -> io::Result<Self> {
        let size = self.size().ok_or(io::ErrorKind::NotSeekable)?;
        let mut bytes = Vec::new();
        // The start of a damaged file is still a sample.
        let _ =
            decode::text(self.open()?, &AtomicU64::new(0))?.take(END_BYTES).read_to_end(&mut bytes);
        if let Some(mut file) = self.plain_file()?.filter(|_| size > END_BYTES) {
            let mut tail = Vec::new();
            file.seek(SeekFrom::Start(size - END_BYTES))?;
            file.take(END_BYTES).read_to_end(&mut tail)?;
            bytes.truncate(memchr::memrchr(b'\n', &bytes).unwrap_or(bytes.len()));
            bytes.extend(&tail[memchr::memchr(b'\n', &tail).unwrap_or(tail.len())..]);
        }
        Ok(Self { calendar: Some(calendar), ..Self::memory(&self.name, bytes.into()) })
    }

    pub(super) fn assume(&mut self, calendar: Calendar, assumption: Assumption) {
        self.calendar = Some(calendar);
        self.assumptions.push(assumption);
    }

    /// Unless other files say better, a file's own date supplies the year that syslog leaves out.
    pub(crate) fn calendar(&self) -> Calendar {
        if let Some(calendar) = self.calendar {
            return calendar;
        }
        let written = self.path().and_then(|path| fs::metadata(path).ok()?.modified().ok());
        let written = written.and_then(|time| Timestamp::try_from(time).ok());
        // Archives and images often stamp their files with the start of the epoch.
        let credible = written.filter(|time| time.as_second() > 1_000_000_000);
        credible.map_or_else(Calendar::today, Calendar::written_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_its_service() {
        let id = "a".repeat(64);
        for (path, service) in [
            ("checkout.log", "checkout"),
            ("checkout.log.2.gz", "checkout"),
            ("checkout.log-20240325.gz", "checkout"),
            ("checkout-2024-03-25.1.log", "checkout"),
            ("edge-gateway.access.log", "edge-gateway"),
            ("worker-2.log", "worker"),
            ("nginx/access.log.1", "nginx"),
            ("kafka/logs/server.log", "kafka"),
            ("logs.jsonl.gz", "logs"),
            (&format!("containers/cart-5d8f7c9b6d-x2k4q_shop_app-{id}.log"), "cart"),
            (&format!("pods/shop_cart-5d8f7c9b6d-x2k4q_{}/app/0.log", &id[..36]), "cart"),
        ] {
            let root = Path::new("incident");
            assert_eq!(Input::file(root.join(path), root, false).service, service, "{path}");
        }
    }

    #[test]
    fn rotated_files_come_oldest_first() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["a.log-20240101", "a.log.10.gz", "a.log.2", "a.log.1", "a.log", "b.log"];
        names.iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
        let (found, errors) = inputs(&[folder.path().to_owned(), folder.path().join("a.log")]);
        let found: Vec<_> =
            found.iter().map(|input| input.path().unwrap().file_name().unwrap()).collect();
        assert_eq!(found, names);
        assert!(errors.is_empty());
    }
}
