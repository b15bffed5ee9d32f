"""Ray Serve as a competent user would set it up: `serve.batch`, ResNet50 in bf16, and a TCN that steps."""

import sys

from tests.server_process import run_application


def build():
    import torch
    from ray import serve
    from starlette.responses import JSONResponse

    from surglake.kinds.networks import build_network
    from surglake.lake import Lake
    from surglake.models.pixels import decode
    from surglake.models.runtime import autocast, fast_dtype, with_weights

    bundle, cpu = Lake(sys.argv[1]).models.get("tecno"), torch.device("cpu")
    options = {"max_ongoing_requests": 100, "ray_actor_options": {"num_cpus": 0.5}}

    @serve.deployment(num_replicas=2, **options)
    class Backbone:
        def __init__(self):
            torch.set_num_threads(1)
            backbone = bundle.parents["backbone"]
            network = with_weights(build_network(backbone.manifest), backbone.read_weights())
            self.network = network.to(memory_format=torch.channels_last)

        @serve.batch(max_batch_size=8, batch_wait_timeout_s=0.01)
        async def __call__(self, jpegs):
            with torch.inference_mode(), autocast(cpu, fast_dtype(cpu)):
                return list(self.network(decode(jpegs, (224, 224))).float().numpy())

    @serve.deployment(**options)
    class Phases:
        def __init__(self, backbone):
            torch.set_num_threads(1)
            self.backbone, self.states = backbone, {}
            self.network = with_weights(build_network(bundle.manifest), bundle.read_weights())
            self.fresh = {name: value[None] for name, value in self.network.initial_state().items()}

        async def __call__(self, request):
            stream = request.url.path.split("/")[3]
            vector = torch.tensor(await self.backbone.remote(await request.body()))
            logits, self.states[stream] = self.network.step(vector[None], self.states.get(stream, self.fresh))
            probabilities = dict(zip(bundle.manifest.phases, logits[0].softmax(0).tolist(), strict=True))
            return JSONResponse({"probabilities": probabilities})

    return Phases.bind(Backbone.bind())


if __name__ == "__main__":
    run_application(build)
