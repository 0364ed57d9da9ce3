"""`uedas devices`."""

from uedas_jax.cli.console import JsonFlag, note, print_fields, print_json


def devices(as_json: JsonFlag = False) -> None:
    """Show the devices and the back end that simulations will use."""
    import jax

    from uedas_jax.engine.backends import describe_backend
    from uedas_jax.scheduler.devices import place_of, worker_devices
    from uedas_jax.xla import startup

    fault = startup.start()
    workers = worker_devices(jax.local_devices())
    backend, reason = describe_backend(workers[0])
    about = {
        "device": place_of(workers).name,
        "platform": workers[0].platform,
        "devices": len(set(workers)),
        "workers": len(workers),
        "backend": backend,
        "reason": f"no accelerator started: {fault}" if fault else reason,
        "jax": jax.__version__,
    }
    if as_json:
        print_json(about)
        return
    print_fields(about)
    if workers[0].platform != "cpu":
        return
    if jax.config.jax_platforms == "cpu" and not fault:
        note("JAX_PLATFORMS is cpu; unset it to look for a GPU or TPU.")
    elif startup.installed_plugins():
        note("Support for an accelerator is installed, but none answers here. On a cluster, ask in a job.")
    else:
        note('For a GPU or TPU, install the package with the extra "cuda13", "cuda" or "tpu".')
