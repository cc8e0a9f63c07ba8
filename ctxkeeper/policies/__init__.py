"""The five policies, and the interface that they share with an app's own."""
