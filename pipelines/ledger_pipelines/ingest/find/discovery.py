"""Finds a source's local or remote files, and gives each a lasting name that holds no secret."""

import errno
import glob
import hashlib
import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import urlsplit

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.rows import Refusal
from ledger_pipelines.store import Lake

# Rotation adds a number, a date or `.gz` after the format's own ending.
_LOG_NAME = re.compile(
    r"\.(csv|tsv|tab|psv|jsonl|ndjson|json|log|parquet|pq|xlsx|xlsm|eval)"
    r"([-._][-._\dT]+)?(\.gz|\.zst)?$",
    re.I,
)
_DATABASE_NAME = re.compile(r"\.(db|sqlite3?)(\.gz)?$", re.I)
_UNFINISHED_NAME = re.compile(
    r"\.(tmp|part|partial|crdownload|swp|lock)$|-(wal|shm|journal)$", re.I
)
_LAKE_FOLDERS = ("decisions", "outcomes", "rejected", "ledger", "withdrawn", "staging")
_FOLDERS_UP = 3


class Missing(Refusal):
    """The path is not a glob, and there is nothing at it."""


@dataclass(frozen=True)
class LogPath:
    #: An absolute path, or an fsspec address.
    address: str
    #: For people, and for the manifest: it has no password, and is relative where that is short.
    name: str
    size: int
    #: Changes whenever the content does.
    version: str
    #: The user named this very file, not its folder or a pattern.
    named: bool

    @property
    def is_remote(self) -> bool:
        """Say whether the path is an fsspec address."""
        return is_remote(self.address)

    @property
    def place(self) -> str:
        """Return a digest of the address, which finds the file after the lake has moved."""
        return hashlib.sha256(os.fsencode(without_secrets(self.address))).hexdigest()[:16]


@dataclass(frozen=True)
class Listing:
    files: list[LogPath]
    #: Files in a folder that were left alone because of their endings.
    passed_over: list[str]


def is_remote(path: str) -> bool:
    """Say whether the path is an fsspec address."""
    return bool(re.match(r"[a-zA-Z][\w+.:-]+://", path)) and not path.startswith("file://")


def source_name(lake: Lake, source: Source) -> str:
    """Return the name by which the manifest and the tables know a source."""
    if is_remote(source.path):
        return without_secrets(source.path).rstrip("/")
    path = _local_path(source)
    with suppress(OSError):
        if Path(path).is_fifo():
            return path
    return _local_name(lake, os.path.realpath(path))


def source_root(source: Source) -> str:
    """Return a source's path up to its first wildcard. A local one is absolute, with no links."""
    remote = is_remote(source.path)
    root = source.path if remote else _local_path(source)
    if not os.path.lexists(root):
        root = _fixed_folder(root.replace(os.sep, "/"))
    return root if remote else os.path.realpath(root)


def list_files(lake: Lake, source: Source) -> Listing:
    """Return a source's files, or raise `Refusal` if they cannot be listed."""
    return _list_remote(source) if is_remote(source.path) else _list_local(lake, source)


@contextmanager
def open_log(log: LogPath, source: Source, whole: bool = False) -> Iterator[IO[bytes]]:
    """Yield a log's bytes as they are stored. With `whole`, the caller promises not to seek."""
    if not log.is_remote:
        try:
            file = Path(log.address).open("rb")  # noqa: SIM115
        except OSError as error:
            raise Refusal(f"it cannot be read: {error.strerror}.") from None
        with file:
            yield file
        return
    try:
        system, path = open_remote(log.address, source.storage_options)
        # A web server need not serve ranges, so its files are streamed.
        streamed = {"block_size": 0} if whole and "http" in system.protocol else {}
        with system.open(path, "rb", cache_type="none", **streamed) as remote:
            yield remote
    except Exception as error:  # Each store's client has errors of its own.
        if isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT):
            raise
        raise remote_failure(log.address, error) from None


def _local_path(source: Source) -> str:
    """Return a source's path with `file://` and `~` resolved."""
    path = source.path.removeprefix("file://")
    return path if os.path.lexists(path) else os.path.expanduser(path)  # noqa: PTH111


def _local_name(lake: Lake, real: str) -> str:
    """Return a path as seen from the lake's folder if it lies near, and else as it is."""
    home = Path(os.path.realpath(lake.place.parent))
    for steps, folder in enumerate((home, *home.parents)[: _FOLDERS_UP + 1]):
        if PurePath(real).is_relative_to(folder) and (steps == 0 or folder != folder.parent):
            real = PurePath(*[".."] * steps, PurePath(real).relative_to(folder)).as_posix()
            break
    return os.fsencode(real).decode("utf-8", "backslashreplace")


def _is_log(name: str, source: Source) -> bool:
    """Say whether a file's ending is one that such a source takes from a folder."""
    return bool((_DATABASE_NAME if source.kind == "sqlite" else _LOG_NAME).search(name))


def _is_hidden(name: str) -> bool:
    """Say whether it is a name that editors, Excel, Spark or downloads leave beside the data."""
    return name.startswith((".", "~$", "_SUCCESS", "_temporary", "_delta_log", "__MACOSX")) or bool(
        _UNFINISHED_NAME.search(name)
    )


def _fixed_folder(path: str) -> str:
    """Return a path up to the part with its first wildcard."""
    return re.sub(r"[^/]*[*?\[].*", "", path)


def _is_in_hidden(found: str, path: str) -> bool:
    """Say whether a file or folder on the way from `path` to what it found is hidden."""
    parts = PurePath(found.removeprefix(_fixed_folder(path))).parts
    # A name that the user spelled out is wanted.
    return any(_is_hidden(part) and part not in PurePath(path).parts for part in parts)


def _is_in_a_lake(found: str, path: str) -> bool:
    """Say whether the wildcards of `path` led into a lake, whose tables are no logs."""
    start = Path(_fixed_folder(path))
    below = [each for each in (Path(found), *Path(found).parents) if start in each.parents]
    return any(os.path.lexists(folder / "lake.json") for folder in below)


def _list_local(lake: Lake, source: Source) -> Listing:
    """Return the files that a local path, folder or glob names."""
    path = _local_path(source)
    literal = os.path.lexists(path)
    if not literal and not glob.has_magic(path):
        raise Missing("there is no such file or folder. Check the path.")
    own = Path(os.path.realpath(lake.place))
    files: dict[str, LogPath] = {}
    passed_over = []
    for match in [path] if literal else sorted(glob.glob(path, recursive=True)):  # noqa: PTH207
        if not literal and (_is_in_hidden(match, path) or _is_in_a_lake(match, path)):
            continue
        in_folder = Path(match).is_dir()
        for found in _walk(match, own) if in_folder else [match]:
            real, named = os.path.realpath(found), literal and not in_folder
            if not named and (
                _is_hidden(Path(found).name) or _belongs_to_lake(Path(real), own, path)
            ):
                continue
            if in_folder and not _is_log(found, source):
                passed_over.append(_local_name(lake, real))
            elif log := _describe(lake, found, real, named):
                files.setdefault(real, log)
    passed_over = sorted(set(passed_over) - {log.name for log in files.values()})
    return Listing(list(files.values()), passed_over)


def _belongs_to_lake(file: Path, lake: Path, asked: str) -> bool:
    """Say whether a file is the lake's own. A user may keep logs in a folder of the lake too."""
    if not file.is_relative_to(lake):
        return False
    inside = Path(os.path.realpath(asked))
    return (
        inside == lake
        or not inside.is_relative_to(lake)
        or (file.suffix == ".parquet" and file.relative_to(lake).parts[0] in _LAKE_FOLDERS)
    )


def _walk(folder: str, lake: Path) -> Iterator[str]:
    """Yield every file under `folder`, apart from those in hidden folders and in lakes."""

    def fail(error: OSError) -> None:
        """Refuse the source, because `os.walk` would skip an unreadable folder silently."""
        raise Refusal(f"the folder {error.filename} cannot be read: {error.strerror}.")

    seen = {str(lake)}
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not _is_hidden(name)
            and os.path.realpath(Path(parent, name)) not in seen
            and not Path(parent, name, "lake.json").exists()
        ]
        yield from (str(Path(parent, name)) for name in sorted(names))


def _describe(lake: Lake, found: str, real: str, named: bool) -> LogPath | None:
    """Return a local file's name, size and version, or None if it is to be passed over."""
    try:
        status = Path(found).stat()
    except OSError as error:
        if named:
            raise Refusal(f"it cannot be read: {error.strerror}.") from None
        return None
    if not stat.S_ISREG(status.st_mode):
        # A pipe is read once and never known again.
        pipe = named and stat.S_ISFIFO(status.st_mode)
        if named and not pipe:
            raise Refusal("it is not a file, a folder or a pipe.")
        return LogPath(found, found, -1, uuid.uuid4().hex, named) if pipe else None
    # The change time also moves when a tool rewrites a file and puts its modified time back.
    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    # SQLite keeps its newest rows beside the database. Merely reading it leaves an empty such file.
    journal = Path(f"{real}-wal")
    if os.path.lexists(journal) and (written := journal.stat()).st_size:
        version += f" {written.st_size} {written.st_mtime_ns}"
    return LogPath(real, _local_name(lake, real), status.st_size, version, named)


def _list_remote(source: Source) -> Listing:
    """Return the files that an fsspec address names."""
    matched: dict[str, Any] = {}
    try:
        system, path = open_remote(source.path, source.storage_options)
        if system.isfile(path):
            info, name = system.info(path), without_secrets(source.path)
            return Listing(
                [LogPath(source.path, name, info.get("size") or 0, remote_version(info), True)], []
            )
        if glob.has_magic(path):
            matched = system.glob(path, detail=True)
            found = dict(matched)
            for key, info in matched.items():
                if info.get("type") == "directory" and key.rpartition("/")[0] not in matched:
                    found |= system.find(key, detail=True)
        elif not (found := system.find(path, detail=True)):
            # Unlike the calls above, this tells a refused or absent bucket from an empty one.
            system.ls(path)
    except FileNotFoundError:
        raise Missing("there is nothing at that address. Check it.") from None
    except Exception as error:  # Each store's client has errors of its own.
        raise remote_failure(source.path, error) from None
    folder = _fixed_folder(path)
    files, passed_over = [], []
    for key, info in sorted(found.items()):
        if info.get("type") != "file" or key.endswith("/") or _is_in_hidden(key, path):
            continue
        address = address_of(key, source.path, path, folder) or str(system.unstrip_protocol(key))
        name = without_secrets(address)
        if key in matched or _is_log(key, source):
            files.append(LogPath(address, name, info.get("size") or 0, remote_version(info), False))
        else:
            passed_over.append(name)
    return Listing(files, passed_over)


def open_remote(address: str, options: dict[str, Any]) -> tuple[Any, str]:
    """Return an fsspec file system, and the address as a path in it."""
    import fsspec

    # A cached listing would hide new files from a long-lived Dagster process.
    system, path = fsspec.core.url_to_fs(address, **client_options(address, options))
    system.invalidate_cache()
    return system, path


def remote_failure(address: str, error: Exception) -> Refusal:
    """Return a store's error as a refusal that holds no secret."""
    if isinstance(error, ImportError):
        package = "s3fs" if address.startswith("s3") else "the fsspec package for it"
        return Refusal(f"this kind of address needs another package. Install {package}.")
    said = without_secrets(str(error) or type(error).__name__).rstrip(".")
    return Refusal(
        f"it cannot be read: {said}. Check the address, the credentials and `storage_options`."
    )


def without_secrets(text: str) -> str:
    """Return the text without the passwords and query strings of its addresses."""
    # A password may itself hold an @. Before the @ of an Azure address stands its container.
    text = re.sub(r"(://)(?![\w$-]+@\w+\.(?:dfs|blob)\.core\.)[^/\s]*@", r"\1", text)
    return re.sub(r"(https?://[^?\s]*)\?\S*", r"\1", text)


def address_of(key: str, address: str, path: str, folder: str) -> str | None:
    """Return the address of a key in `folder`, with the account, host and chain of `address`."""
    pattern, links = path.removeprefix(folder).rstrip("/"), address.split("::")
    # In a chain, the path stands in the first link that is more than a protocol's name.
    at = next(index for index, link in enumerate(links) if "://" in link)
    protocol, _, place = links[at].partition("://")
    if not key.startswith(folder) or not place.rstrip("/").endswith(pattern):
        return None
    start = place.rstrip("/").removesuffix(pattern).rstrip("/")
    slash = "/" if start or place.startswith("/") else ""
    links[at] = f"{protocol}://{start}{slash}{key.removeprefix(folder).lstrip('/')}"
    return "::".join(links)


def remote_version(info: dict[str, Any]) -> str:
    """Return text that changes whenever a remote file does."""
    known = {key.lower().replace("_", ""): value for key, value in info.items()}
    for mark in ("etag", "generation", "lastmodified", "mtime", "updated", "modify", "created"):
        if known.get(mark):
            return f"{known.get('size')} {known[mark]}"
    return uuid.uuid4().hex


def client_options(address: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options for fsspec, with a session of our own where S3 has another endpoint.

    That keeps the client of a store outside AWS from asking AWS's instance-metadata service.
    """
    link = re.search(r"(?:^|::)(s3a?)://", address)
    if link is None:
        return options
    # The later links of a chained address keep their options under their protocol's name.
    nested = link.start() > 0 or link[1] in options
    own = options.get(link[1], {}) if nested else options
    endpoint = (
        own.get("endpoint_url")
        or own.get("client_kwargs", {}).get("endpoint_url")
        or os.environ.get("AWS_ENDPOINT_URL_S3")
        or os.environ.get("AWS_ENDPOINT_URL")
    )
    host = urlsplit(endpoint or "").hostname or ""
    if not endpoint or host.endswith((".amazonaws.com", ".amazonaws.com.cn", ".api.aws")):
        return options
    own = own | {"session": _session(endpoint, own.get("profile", options.get("profile")))}
    return options | {link[1]: own} if nested else own


@cache
def _session(endpoint: str, profile: str | None) -> Any:
    """Return one session for each store, since fsspec reuses a client only with the same one."""
    from aiobotocore.session import AioSession

    session = AioSession(profile=profile)
    session.get_component("credential_provider").remove("iam-role")
    return session
