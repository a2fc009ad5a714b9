"""Imports. An export is screened, stored whole or not at all, and its pending pods are explained."""
