"""Install micromamba from conda-forge into the prefix sys.argv[1], with py-rattler."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def install_micromamba(prefix: str) -> None:
    records = await solve(["conda-forge"], ["micromamba"], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


asyncio.run(install_micromamba(sys.argv[1]))
