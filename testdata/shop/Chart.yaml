apiVersion: v2
name: shop
description: The chart that docs/guide.md works on.
version: 1.0.0
