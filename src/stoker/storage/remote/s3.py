"""Files in S3, whose ranges are asked for on the condition that the file is the same."""

from typing import Any

from stoker.storage.remote.place import Info, Remote


class S3(Remote):
    conditional = True

    def _range(self, fs: Any, path: str, start: int, stop: int, conditions: dict[str, str]) -> tuple[bytes, Info]:
        from fsspec.asyn import sync

        # s3fs's cat_file takes no condition, and does not tell which version it read.
        bucket, key, version = fs.split_path(path)
        given = {"IfMatch": conditions.get("If-Match"), "VersionId": version, **fs.req_kw}
        options = {name: value for name, value in given.items() if value}

        async def get() -> tuple[bytes, Info]:
            answer = await fs._call_s3(
                "get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}", **options
            )
            try:
                data = await answer["Body"].read()
            finally:
                answer["Body"].close()
            size = int(answer.get("ContentRange", "").rpartition("/")[2] or len(data))
            return data, {"size": size} | {name: answer[name] for name in ("ETag", "LastModified") if name in answer}

        return sync(fs.loop, get)
