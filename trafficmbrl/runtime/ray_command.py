"""Runs Ray's command line without its client server.

If grpcio is installed, `ray start --head` starts one on port 10001, and no option disables it.
"""

if __name__ == "__main__":
    from ray.scripts import scripts

    scripts.get_ray_client_dependency_error = lambda: ImportError("Ray Client is disabled.")
    scripts.main()
