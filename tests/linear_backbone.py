"""A custom backbone and its objective, which train in milliseconds."""

import torch
from torch import nn

import fitgan


class LinearBackbone(fitgan.Backbone):
    kind = "linear"
    latent_size = 4

    def __init__(self, domain, architecture):
        super().__init__(domain, architecture)
        width = self.latent_size + sum(domain.vocabulary.class_counts)
        self.network = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, 3 * 1024), nn.Unflatten(1, (3, 32, 32)))

    def render(self, latents, labels, codes, truncation):
        return self.network(torch.cat([latents, labels], 1))


class RegressionObjective(fitgan.Objective):
    def __init__(self, model, config):
        super().__init__(model, config)
        self.phases = [fitgan.Phase(torch.optim.Adam(self.network.parameters(), config.lr), self.compute_losses)]

    def prepare_batch(self, images, labels, step):
        return images, self.model.encode_labels(labels)

    def generate_batch(self, batch):
        return self.network(torch.cat([torch.randn(len(batch[1]), 4), batch[1]], 1))

    def compute_losses(self, batch, generated):
        return [fitgan.LossTerm("error", (generated - batch[0]).square().mean())]


LINEAR = {"backbone": LinearBackbone, "objective": RegressionObjective, "set": ["lr=0.05"]}
