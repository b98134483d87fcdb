"""The experiments of "Federated Learning Based on Mutual Information Clustering for Wireless
Traffic Prediction". `study.reproduce` runs them all."""
