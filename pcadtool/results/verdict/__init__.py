"""The one place where the model's findings and the readers' statements are joined. All else only shows the answer."""
