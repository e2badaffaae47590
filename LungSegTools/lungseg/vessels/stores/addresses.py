"""Addresses as the Human Organ Atlas and Neuroglancer give them."""

import json
import re
from urllib.parse import unquote

from lungseg.errors import InputError

_FORMATS = "n5|zarr[23]?"


def is_url(location: object) -> bool:
    return bool(re.match(r"\s*[\w+]{2,}://", str(location)))


def plain_address(address: str) -> str:
    """The http(s) address of the data, from one that also names its format or is a link to a viewer."""
    if "#!" in address:
        address = _source_in_link(address)
    url, *adapters = re.sub(rf"^({_FORMATS})://", "", address.strip()).replace("%7C", "|").split("|")
    for adapter in adapters:
        # A format may be followed by a path within the store.
        if not (known := re.fullmatch(rf"(?:{_FORMATS}|gzip|nifti)(?::([^?#]*))?", adapter)):
            raise InputError(
                f"'{adapter}' in that address cannot be read; give one of an N5 or a Zarr store."
            )
        url = f"{url.rstrip('/')}/{known[1].strip('/')}" if known[1] else url
    url = re.sub(r"^gs://", "https://storage.googleapis.com/", url)
    url = re.sub(r"^s3://([^/]+)", r"https://\1.s3.amazonaws.com", url)
    if not url.startswith(("http://", "https://")):
        raise InputError(
            f"{url} cannot be read; give N5 or Zarr at an address with https://, gs:// or s3://."
        )
    return url


def _source_in_link(link: str) -> str:
    try:
        layers = json.loads(unquote(link.split("#!", 1)[1]))["layers"]
        (source,) = (layer["source"] for layer in layers if layer.get("type", "image") == "image")
        return str(source["url"] if isinstance(source, dict) else source)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            "That Neuroglancer link does not hold exactly one image; copy the address from the layer's Source tab."
        ) from error
