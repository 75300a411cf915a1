apiVersion: v2
name: corecatch
description: Catches the crashes of every pod and node, and says where and why each happened
type: application
version: 1.0.0
appVersion: 1.0.0
