"""Loads a configuration into JupyterHub, and prints the environment that its spawner gives a server."""

import asyncio
import getpass
import json
import sys

from jupyterhub.app import JupyterHub


async def main():
    hub = JupyterHub.instance(raise_config_file_errors=True)
    name = getpass.getuser()
    await hub.initialize(["--config", sys.argv[1], f"--Authenticator.allowed_users={name}"])
    print(json.dumps(hub.users[name].spawner.get_env()))


asyncio.run(main())
