# The image for NodePoolController.
FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
# The command loads none of the Pulumi peers.
RUN npm run build && npm ci --ignore-scripts --omit=dev --omit=peer && chmod +x dist/sdk/cli/main.js

FROM node:26-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist/sdk dist/sdk
RUN ln -s /app/dist/sdk/cli/main.js /usr/local/bin/nodepools
ENV NODE_ENV=production
USER 1000:1000
ENTRYPOINT ["nodepools"]
CMD ["run"]
