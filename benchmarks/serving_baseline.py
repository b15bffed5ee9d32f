"""Plain Ray Serve: eager fp32 ResNet50 on each core, and the TCN run again over a stream's whole history."""

import sys

from tests.server_process import run_application

HISTORY_SAMPLES = 38 * 60


def build():
    import torch
    from ray import serve
    from starlette.responses import JSONResponse

    from surglake.kinds.networks import build_network
    from surglake.lake import Lake
    from surglake.models.pixels import decode
    from surglake.models.runtime import with_weights

    bundle = Lake(sys.argv[1]).models.get("tecno")

    @serve.deployment(num_replicas=2, ray_actor_options={"num_cpus": 0.5})
    class Backbone:
        def __init__(self):
            backbone = bundle.parents["backbone"]
            self.network = with_weights(build_network(backbone.manifest), backbone.read_weights())

        async def __call__(self, jpeg):
            return self.network(decode([jpeg], (224, 224)).contiguous()).numpy()

    @serve.deployment(max_ongoing_requests=100, ray_actor_options={"num_cpus": 0.5})
    class Phases:
        def __init__(self, backbone):
            self.backbone, self.histories = backbone, {}
            self.network = with_weights(build_network(bundle.manifest), bundle.read_weights())

        async def __call__(self, request):
            """Every stream starts 38 minutes in, except the one that checks the answers."""
            stream = request.url.path.split("/")[3]
            vector = torch.tensor(await self.backbone.remote(await request.body()))
            if stream not in self.histories:
                self.histories[stream] = vector.repeat(0 if stream == "fresh" else HISTORY_SAMPLES, 1)
            history = self.histories[stream] = torch.cat([self.histories[stream], vector])
            probabilities = self.network(history)[-1, -1].softmax(0).tolist()
            return JSONResponse(
                {"probabilities": dict(zip(bundle.manifest.phases, probabilities, strict=True))}
            )

    return Phases.bind(Backbone.bind())


if __name__ == "__main__":
    run_application(build)
