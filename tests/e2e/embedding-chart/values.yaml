webhookPort: 9443
servicePort: 443
hooktrim:
  standalone: false
