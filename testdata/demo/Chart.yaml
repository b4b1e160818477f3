apiVersion: v2
name: demo
description: A login service that needs all three of postrender's jobs
version: 1.0.0
